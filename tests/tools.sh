# shellcheck shell=bash
# Finds or installs the programs that the tests need, and exports where they are.
#
# Root installs Debian's packages. Anyone else gets the same packages unpacked in their cache, which needs no rights.
# On other systems, install PostgreSQL 15 or later, PgBouncer 1.18 or later, OpenSSL 3, a JDK and pgJDBC yourself, and
# set PG_BIN and PGJDBC_JAR. Install pip too, and the ODBC drivers for PostgreSQL, MariaDB and SQLite.
#
# Debian has no MySQL beside MariaDB, so micromamba installs conda-forge's. Without micromamba, set MYSQL8_BASE to the
# directory of a MySQL 8 or later that has bin/mysqld.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/fedgate
unpacked=$cache/packages
adbc_wheels=(duckdb==2.0.1 adbc-driver-postgresql==1.13.0 adbc-driver-sqlite==1.13.0)
ADBC_DRIVERS=$cache/adbc-$(cksum <<<"${adbc_wheels[*]}" | cut -d ' ' -f 1)
ODBC_DRIVERS=$cache/odbc
# Root runs the servers as a user who cannot enter its home.
[ "$(id -u)" != 0 ] || MYSQL8_BASE=${MYSQL8_BASE:-/opt/fedgate/mysql}
MYSQL8_BASE=${MYSQL8_BASE:-$cache/mysql}

# Prints the last of its arguments that exists.
last_existing() {
  local path found=
  for path in "$@"; do [ ! -e "$path" ] || found=$path; done
  echo "$found"
}

unpack_packages() {
  local apt=$cache/apt package link
  local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o Debug::NoLocking=1)
  mkdir -p "$apt/lists/partial" "$apt/archives/partial" "$unpacked"
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y --download-only --no-install-recommends "$@"
  for package in "$apt"/archives/*.deb; do dpkg-deb -x "$package" "$unpacked"; done
  # A package's absolute links expect it to be at the root.
  find "$unpacked" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
    if [ -e "$unpacked$(readlink "$link")" ]; then ln -sfn "$unpacked$(readlink "$link")" "$link"; fi
  done
}

install_packages() {
  echo "Installing: $*" >&2
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Install these by other means; see tests/tools.sh." >&2
    exit 1
  elif [ "$(id -u)" = 0 ]; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "$@" >/dev/null
  else
    unpack_packages "$@"
  fi
}

# Gets the ADBC drivers from their makers' wheels. DuckDB's is a module for Python, whose symbols the driver in it never
# uses, so a library of stand-ins for them lets it load elsewhere.
install_adbc_drivers() {
  local wheels=$ADBC_DRIVERS/wheels
  echo "Installing: ${adbc_wheels[*]}" >&2
  python3 -m pip install -q --no-deps --only-binary :all: --upgrade --target "$wheels" "${adbc_wheels[@]}"
  ln -sf "$wheels"/adbc_driver_*/libadbc_driver_*.so "$ADBC_DRIVERS"
  nm -Du "$wheels"/_duckdb*.so | sed -nE 's/.* (_?Py\w*)$/char \1[1024];/p' |
    cc -shared -fPIC -o "$ADBC_DRIVERS/libduckdb.so" -Wl,--no-as-needed "$wheels"/_duckdb*.so -x c -
}

install_mysql() {
  if command -v micromamba >/dev/null; then
    echo "Installing: mysql-server" >&2
    micromamba create -q -y -p "$MYSQL8_BASE" -c conda-forge mysql-server=8.4 >/dev/null
  else
    echo "There is no micromamba to install MySQL, so the tests named from_mysql will fail; see tests/tools.sh." >&2
  fi
}

link_odbc_driver() {
  local path
  path=$(last_existing {"$unpacked",}/usr/lib{/*-linux-gnu/odbc,64}/"$1")
  [ -n "$path" ] && mkdir -p "$ODBC_DRIVERS" && ln -sf "$path" "$ODBC_DRIVERS"
}

# Sets `missing` to the packages whose files are not there.
find_tools() {
  local directory
  for directory in /usr/sbin "$unpacked"/usr/{s,}bin "$unpacked"/usr/lib/jvm/*/bin; do
    if [ -d "$directory" ]; then PATH=$PATH:$directory; fi
  done
  for directory in "$unpacked"/usr/lib/*-linux-gnu "$unpacked"/lib/*-linux-gnu; do
    if [ -d "$directory" ]; then export LD_LIBRARY_PATH=$directory${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; fi
  done
  if [ -z "${PG_BIN:-}" ]; then
    PG_BIN=$(last_existing {"$unpacked",}/usr/lib/postgresql/*/bin/initdb)
    PG_BIN=${PG_BIN%/initdb}
  fi
  PGJDBC_JAR=${PGJDBC_JAR:-$(last_existing {"$unpacked",}/usr/share/java/postgresql.jar)}
  [ ! -d "$unpacked/usr/lib/python3" ] || export PYTHONPATH=$unpacked/usr/lib/python3/dist-packages
  locale_source=$(last_existing {"$unpacked",}/usr/share/i18n/locales/en_US)
  if [ -z "${MYSQL_BASE:-}" ]; then
    MYSQL_BASE=$(last_existing {"$unpacked",}/usr/bin/mariadb-install-db)
    MYSQL_BASE=${MYSQL_BASE%/bin/mariadb-install-db}
  fi
  missing=()
  [ -n "$PG_BIN" ] || missing+=(postgresql)
  [ -n "$PGJDBC_JAR" ] || missing+=(libpostgresql-jdbc-java)
  [ -n "$MYSQL_BASE" ] || missing+=(mariadb-server-core mariadb-client-core)
  [ -n "$locale_source" ] || missing+=(locales)
  link_odbc_driver psqlodbcw.so || missing+=(odbc-postgresql)
  link_odbc_driver libmaodbc.so || missing+=(odbc-mariadb)
  link_odbc_driver libsqlite3odbc.so || missing+=(libsqliteodbc)
  command -v javac >/dev/null || missing+=(default-jdk-headless)
  command -v pgbouncer >/dev/null || missing+=(pgbouncer)
  command -v openssl >/dev/null || missing+=(openssl)
  python3 -m pip --version >/dev/null 2>&1 || missing+=(python3-pip)
  command -v script >/dev/null || missing+=(bsdutils)
}

find_tools
if [ ${#missing[@]} -gt 0 ]; then
  install_packages "${missing[@]}"
  find_tools
fi
[ -e "$ADBC_DRIVERS/libduckdb.so" ] || install_adbc_drivers
[ -e "$MYSQL8_BASE/bin/mysqld" ] || install_mysql
export PATH PG_BIN PGJDBC_JAR MYSQL_BASE MYSQL8_BASE ADBC_DRIVERS ODBC_DRIVERS
export I18NPATH=${locale_source%/locales/en_US}
