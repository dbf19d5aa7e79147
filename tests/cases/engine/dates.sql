-- Constants
SELECT date 'Jan 5 2020', date '5 January 2020', date '01/05/2020', date '1/5/69', date '1/5/70', date '05-Jan-2020', date '20200105', date '2020.060'
SELECT timestamp '2020-1-5 3:00 PM', timestamp '2020-01-05 12:00am', timestamp 'epoch', timestamp '20200105T101112', timestamp 'Sun Jan 5 10:11:12 2020'
SELECT timestamptz '2020-07-05 10:00 CET', timestamptz '2020-07-05 10:00 Europe/Berlin', timestamptz '2020-07-05 10:00 -0530', timestamptz '2020-07-05 10:00 GMT+3'
SELECT time '4:05 pm', time '040506', time '10:11.5', time '23:59:60', time 'allballs', time '2020-01-05 10:00+02'
SELECT date '13/05/2020'
SELECT date 'Jan 2020'
SELECT date 'not a date'
SELECT timestamp '2020-01-05 13:00 pm'
SELECT timestamptz '2020-01-05 10:00+16'
SELECT timestamptz '2020-01-05 10:00 Mars/Olympus'
SELECT interval '1-2', interval '-1-2 +3 -4:05:06', interval '1h30m', interval '@ 1.5 weeks ago', interval '1.55 years', interval '0.3333333 mons', interval '1 2 hours'
SELECT interval 'P1Y2M3DT4H5M6.5S', interval 'P1.5W', interval 'PT-90M'
SELECT interval '3' day, interval '1.5' year, interval '14' month, interval '1-2' year to month, interval '1 2:03:04' day to minute, interval '2:03' minute to second
SELECT date '1998-12-01' - interval '90' day, date '1994-01-01' + interval '1' year
SELECT interval '1 day 2 days'
SELECT interval '2147483648 days'
SELECT interval '1 quarter'

-- Casts and arithmetic
SELECT local::timestamp(0), instant::timestamptz(0), clock::time(1), span::interval(0), clock::interval, span::time, date(instant) FROM moments ORDER BY id
SELECT clock + span, span + clock, clock - span, clock - time '09:30', day + clock, local - clock, clock * 1.5 FROM moments ORDER BY id
SELECT justify_days(span), justify_hours(span), justify_interval(span), justify_interval(span - interval '1 hour') FROM moments ORDER BY id
SELECT age(a.local, b.local), age(a.instant, b.day) FROM moments a, moments b WHERE a.id <> 3 AND b.id <> 3 ORDER BY a.id, b.id
SELECT isfinite(day), isfinite(instant), isfinite(span), date_bin('15 minutes', local, '2001-01-01 00:02'), date_bin('7 days', instant, '2030-01-01') FROM moments ORDER BY id
SELECT date_bin('0', local, local) FROM moments
SELECT "overlaps"(a.local, a.day, b.local, b.span), "overlaps"(a.clock, b.clock, time '09:00', time '09:00') FROM moments a, moments b ORDER BY a.id, b.id
SELECT clock_timestamp() > '2020-01-01'

-- Zones
SELECT local AT TIME ZONE 'America/New_York', instant AT TIME ZONE 'asia/kolkata', day AT TIME ZONE 'UTC' FROM moments ORDER BY id
SELECT instant AT TIME ZONE 'CET', instant AT TIME ZONE '+03', instant AT TIME ZONE 'UTC-5:30', timezone(interval '-8 hours', local) FROM moments ORDER BY id
SELECT timezone(z, timestamp '2024-07-01') FROM (VALUES ('PST'), ('EST5EDT'), (NULL), ('Japan')) v (z)
SELECT instant AT TIME ZONE 'nowhere' FROM moments
SELECT timezone(span, local) FROM moments

-- Fields
SELECT u, extract(year FROM day), date_part(u, day), date_part(u, local), date_part(u, instant) FROM moments, (VALUES ('microseconds'), ('ms'), ('second'), ('week'), ('decade'), ('century'), ('millennium'), ('isoyear'), ('julian'), ('epoch')) v (u) ORDER BY id, u
SELECT extract(milliseconds FROM local), extract(julian FROM local), extract(julian FROM day), extract(isoyear FROM day), extract(century FROM local), extract(timezone FROM instant), extract(timezone_minute FROM instant) FROM moments ORDER BY id
SELECT extract(epoch FROM span), date_part('epoch', span), extract(hour FROM span), extract(quarter FROM span), extract(second FROM span), extract(year FROM span), extract(epoch FROM clock), date_part('second', clock) FROM moments ORDER BY id
SELECT extract(month FROM day) / 7, sum(extract(second FROM local)), avg(extract(doy FROM day)) FROM moments GROUP BY 1 ORDER BY 1
SELECT extract(hour FROM day) FROM moments
SELECT date_part('fortnight', local) FROM moments
SELECT u, date_trunc(u, local), date_trunc(u, instant), date_trunc(u, instant, 'Australia/Sydney'), date_trunc(u, span) FROM moments, (VALUES ('milliseconds'), ('hour'), ('day'), ('quarter'), ('decade'), ('century'), ('millennium')) v (u) ORDER BY id, u

-- Constructors
SELECT make_date(-44, 3, 15), make_time(8, 15, 23.5), make_timestamp(2024, 2, 29, 24, 0, 0), make_interval(1, 2, 3, 4, 5, 6, 7.5), make_interval(0, 14)
SELECT make_timestamptz(2024, 3, 10, 2, 30, 0), make_timestamptz(2024, 3, 10, 2, 30, 0, '+02'), make_timestamptz(2024, 3, 10, 2, 30, 0, 'Europe/Paris')
SELECT make_date(2023, 2, 29)
SELECT to_timestamp(f4), to_timestamp(1262349296.7890125) FROM numbers WHERE id <> 2 ORDER BY id
SELECT to_timestamp(f8) FROM numbers WHERE id = 2

-- Templates
SELECT to_char(local, 'YYYY-MM-DD HH24:MI:SS.US BC'), to_char(day, 'FMDay, FMDDth "of" Month Y,YYY'), to_char(instant, 'dy MON yy HH12:MI a.m. TZ OF TZH:TZM') FROM moments ORDER BY id
SELECT to_char(local, 'IYYY-IW-ID IDDD DDD D W WW Q CC J RM SSSS MS FF2'), to_char(span, 'YYYY MM DD HH24:MI:SS HH'), to_char(clock, 'FMHH:MI PM'), to_char(day, '') FROM moments ORDER BY id
SELECT to_char(span, 'Day') FROM moments
SELECT to_date('05 Dec 2000', 'DD Mon YYYY'), to_date('20200105', 'YYYYMMDD'), to_date('5/1/69', 'DD/MM/YY'), to_date('2020 060', 'YYYY DDD'), to_date('2020-53-7', 'IYYY-IW-ID'), to_date('2020', 'YYYY-MM')
SELECT to_timestamp('2020-01-05T3:04:05.12 pm', 'YYYY-MM-DD"T"HH:MI:SS.MS AM'), to_timestamp('2000  JUN 10 -03:30', 'YYYY/MON HH24 TZH:TZM'), to_timestamp('44 BC', 'YYYY BC')
SELECT to_date('2023-02-29', 'YYYY-MM-DD')
SELECT to_date('2023-xx', 'YYYY-MM')
SELECT to_timestamp('13', 'HH')
SELECT f, to_char(fixed, f), to_char(free, f), to_char(small, f), to_char(big, f), to_char(f4, f), to_char(f8, f) FROM numbers, (VALUES ('999'), ('FM999,999.99'), ('$9G999D00'), ('S0999.9'), ('99990.99MI'), ('FM9.90PR'), ('SG99"%"'), ('99.9S')) v (f) ORDER BY id, f
SELECT to_char(id + 10 * (id % 2), 'FM99th'), to_char(-0.04, '9.9'), to_char(0, 'FM9.99') FROM numbers ORDER BY id
SELECT to_char(1, '9.9.9') -- invalid
SELECT to_number('12,454.8-', '99G999D9S'), to_number('$1,234.56', 'L9,999.99'), to_number('<5.25>', '9.99PR'), to_number('12.345', '99.9')
SELECT to_number('abc', '999')

-- Series
SELECT * FROM generate_series(date '2024-03-09', date '2024-03-12', '1 day')
SELECT * FROM generate_series(timestamp '2024-03-31', '2023-12-01', '-1 month')
SELECT * FROM generate_series(timestamp '2024-03-31', '2024-04-01', '0')
