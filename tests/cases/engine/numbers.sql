-- Functions and operators of numbers.

-- Arithmetic on whole arrays, and the rows that make it fall back
SELECT id + 1, 10 - id, id * pages / 3, pages % id, -id, id::int2 % 3::int2, id * 3000000000 FROM books WHERE id <> 7 ORDER BY id
SELECT pages + 1 FROM books
SELECT 100 / pages FROM books
SELECT -small FROM numbers
SELECT big % -1, small % -1::int2 FROM numbers ORDER BY id
SELECT big / -1 FROM numbers
SELECT price + id, 1 - price, price * price, price % 0.7, -price, price / 7, id / 3.0 FROM books ORDER BY id
SELECT fixed + paid, fixed * 2, fixed % 3, -fixed, fixed / 3, free / 7, free * fixed, free - big FROM numbers ORDER BY id
SELECT price * (1 - fee) * (1 + fee) * (2 + fee) FROM books JOIN loans USING (id) ORDER BY id
SELECT 1 % price FROM books
SELECT rating + 1, rating * rating, rating / 3, 1 - rating, -rating FROM books ORDER BY id
SELECT f4 + f4, f4 * 2, f4 + 1.5, f8 / 3, f8 * 0 FROM numbers ORDER BY id
SELECT rating * 1e308::float8 FROM books
SELECT rating * 1e-300::float8 * 1e-300::float8 FROM books
SELECT 1 / rating FROM books
SELECT 2 / 3.0, -2 / 3.0, 1e-20 / 3, 10000 / 9999.0, 99999999999999999999999999999999999999 / 0.7, 0.000 / 5, 1e-9000 * 1e-9000 = 0

-- Rounding
SELECT round(price), round(price, 1), round(price, 4), round(price, -1), trunc(price, 1), ceil(price), floor(price) FROM books ORDER BY id
SELECT round(free, id), trunc(free), ceil(free), floor(free), round(wide, 2), round(f8), round(big) FROM numbers ORDER BY id
SELECT length(round(1.5, 100000)::text), round(1.5, -2147483647), round(-0.4), round(-0.5), round(15, -1), ceil(1e-50), floor(-1e-50)

-- Roots, powers and logarithms
SELECT sign(free), sign(fixed), sign(f8), sign(small), @ free, @ big::float8 FROM numbers ORDER BY id
SELECT sqrt(abs(free)), sqrt(abs(fixed)), sqrt(abs(wide)), sqrt(abs(f8)), sqrt(id), |/ fixed::float8 ^ 2, cbrt(f8), ||/ id FROM numbers ORDER BY id
SELECT sqrt(price) FROM books
SELECT sqrt(rating) FROM books
SELECT exp(fee), ln(fee + 0.001), log(fee + 1), log10(fee + 1000), log(2, fee + 0.5), exp(-fee * 40), exp(fee * 100) FROM loans ORDER BY id
SELECT exp(rating), ln(rating + 2), log(rating + 2), ln(id), exp(id), log(id + 1, 64) FROM books ORDER BY id
SELECT ln(1.0000000001), ln(0.9), ln(1.1), ln(1e100), ln(1e-100), log(1000.0), log(1.0000001, 1e50), exp(-7000.0), exp(0.0), ln(1.0)
SELECT ln('Infinity'::numeric), exp('-Infinity'::numeric), log('Infinity'::numeric, 2), log(2, 'NaN'::numeric), sqrt('Infinity'::numeric)
SELECT ln(price) FROM books
SELECT ln(0)
SELECT log(1.0, 5)
SELECT exp(6000.0)
SELECT exp(710)
SELECT exp(-800)
SELECT fee ^ 2, power(fee, 0.5), pow(1 + fee, -3), 2 ^ fee, (-fee) ^ 3, fee ^ fee, days ^ 2, 1.05 ^ id FROM loans ORDER BY id
SELECT 100 ^ 0.5, 10.0 ^ 20, 10.0 ^ -20, 0.5 ^ 5000, 0.0 ^ 0, 0.0 ^ 1.5, (-1.0) ^ 10000000001, 1.000000001 ^ 2000000000, 2 ^ -30000.5
SELECT free ^ 0, 1.0 ^ abs(fixed), free ^ 3, 0.5 ^ 'Infinity'::numeric, (-2) ^ '-Infinity'::numeric, f8 ^ 2, f8 ^ 0 FROM numbers ORDER BY id
SELECT 0.0 ^ -1
SELECT (-8.0) ^ 0.5
SELECT (-8) ^ 0.5::float8
SELECT 10.0 ^ 2000000000
SELECT 10 ^ 309

-- Exact functions
SELECT div(free, 0.4), div(big, 7), gcd(fixed, 0.75), lcm(fixed, 6), scale(free), min_scale(free), trim_scale(fixed), scale(id) FROM numbers ORDER BY id
SELECT gcd(id, 6), lcm(id, -4), gcd(pages, 0::int8), lcm(0, 0), factorial(id * 4) FROM books ORDER BY id
SELECT div(1, 0)
SELECT lcm(pages, 2) FROM books
SELECT gcd(big, 0) FROM numbers
SELECT factorial(-1)
SELECT factorial(100000)
SELECT small & 12, small | small, big # id, ~small, ~big, small << 3, small >> 1, id << 31, id << 33, big >> 62, big << -1 FROM numbers ORDER BY id
SELECT width_bucket(price, 0, 13, 4), width_bucket(price, 12.99, 0.3, 3), width_bucket(rating, 0, 5, 10), width_bucket(pages, 1200, 96, 7) FROM books ORDER BY id
SELECT width_bucket(free, 0, 1, 2) FROM numbers
SELECT width_bucket(1, 2, 2, 5)
SELECT width_bucket(1, 0, 2, 0)
SELECT width_bucket(3, 0, 2, 2147483647)

-- Angles
SELECT pi(), degrees(rating), radians(pages), sin(rating), cos(price), tan(id), cot(rating), atan(rating), atan2(rating, id) FROM books ORDER BY id
SELECT asin(fee / 2), acos(fee - 1), sinh(fee), cosh(fee), tanh(fee), asinh(fee), acosh(fee + 1), atanh(fee - 1) FROM loans ORDER BY id
SELECT sind(id * 15 - 450), cosd(id * 15 - 450), tand(id * 15 - 450), cotd(id * 15 - 450), asind(fee - 1), acosd(fee - 1), atand(fee), atan2d(fee, -1) FROM loans ORDER BY id
SELECT asin(2)
SELECT sin('Infinity'::float8)

SELECT count(DISTINCT r), bool_and(r >= 0 AND r < 1) FROM (SELECT random() AS r FROM loans) draws
