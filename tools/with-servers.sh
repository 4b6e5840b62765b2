#!/usr/bin/env bash
# Runs a command with throwaway PostgreSQL and Redis servers, named by TEST_POSTGRES_URL and TEST_REDIS_URL.
# Needs Debian's postgresql and redis-server packages.
set -euo pipefail

pg_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
[ -x "$pg_bin/initdb" ] && command -v redis-server >/dev/null || {
  echo "error: this needs PostgreSQL and Redis: apt-get install postgresql redis-server" >&2
  exit 1
}
free_port() { node -e 'const s = net.createServer().listen(0, "127.0.0.1", () => { console.log(String(s.address().port)); s.close(); })'; }
dir=$(mktemp -d)
password=$(node -p 'crypto.randomUUID()')
echo "$password" >"$dir/password"

# PostgreSQL refuses to run as root.
as_owner=()
if [ "$(id -u)" = 0 ]; then
  chown -R postgres "$dir"
  as_owner=(runuser -u postgres --)
fi
pg() { (cd "$dir" && "${as_owner[@]}" "$pg_bin/$1" -D "$dir/data" "${@:2}" >/dev/null); }

redis_port=$(free_port)
redis-server --bind 127.0.0.1 --port "$redis_port" --requirepass "$password" --save '' --dir "$dir" >/dev/null &
redis_pid=$!
trap 'kill "$redis_pid"; pg pg_ctl stop -m immediate; rm -rf "$dir"' EXIT

pg_port=$(free_port)
pg initdb -U postgres -A scram-sha-256 --pwfile "$dir/password" -E UTF8 --no-locale --no-sync
pg pg_ctl start -w -l "$dir/log" -o "-p $pg_port -k $dir -c listen_addresses=127.0.0.1 -c fsync=off"

export TEST_POSTGRES_URL="postgres://postgres:$password@127.0.0.1:$pg_port/postgres"
export TEST_REDIS_URL="redis://:$password@127.0.0.1:$redis_port"
"$@"
