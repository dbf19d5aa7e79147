#!/usr/bin/env bash
# Shows the row that 'W' keeps from being lost: examples/lost_row.sh GATEWAY_URL ERP_URL
#
# A full refresh is meant to copy all that was written before it began, so that whatever follows the changes can start
# from that moment. An order that is written but not yet committed is in neither, unless the refresh waits for it.
set -euo pipefail
gateway() { psql "$gateway_url" -XAtq -v ON_ERROR_STOP=1 -c "$1"; }
gateway_url=$1
coproc clerk { psql "$2" -XAtq -v ON_ERROR_STOP=1; }

# Has the clerk run a statement at the source, and waits until that is done.
clerk_runs() {
  echo "$1; SELECT 'done';" >&"${clerk[1]}"
  read -r _ <&"${clerk[0]}"
}

for resolution in C W; do
  clerk_runs "BEGIN; INSERT INTO orders SELECT max(id) + 1, 1, 1, current_date FROM orders"
  gateway "SET SERVER OPTION CONCURRENT_ACCESS_RESOLUTION TO '$resolution' FOR SERVER erp;
           LOAD FROM (SELECT * FROM sales.orders) OF CURSOR REPLACE INTO order_copy" >/dev/null &
  refresh=$!

  # The clerk commits when the refresh has either finished or is waiting for the order.
  while kill -0 "$refresh" 2>/dev/null && [[ $(gateway "SELECT count(blockers) FROM pg_stat_activity") == 0 ]]; do
    sleep 0.05
  done
  clerk_runs COMMIT
  wait "$refresh"

  lost=$(gateway "SELECT count(*) FROM sales.orders WHERE id NOT IN (SELECT id FROM order_copy)")
  echo "With '$resolution' the copy lacks $lost of the orders."
done
