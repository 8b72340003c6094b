#!/bin/bash
# Sets up the lab's server on Debian 12 or 13, from this checkout and with a network:
# PostgreSQL, the service, TLS and nightly backups. Running it again upgrades and keeps the data.
set -euo pipefail
umask 022
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8

here=$(dirname "$(readlink -f "$0")")
readonly here checkout=$here/../.. user=tbscreen-lab software=/opt/tbscreen-lab

fail() {
    echo "Error: $*" >&2
    exit 1
}

if [[ ${1:--h} = -* ]] || [ $# = 2 ] || [ $# -gt 3 ]; then
    echo "Usage: sudo deploy/lab/install.sh HOST_NAME [CERTIFICATE.pem KEY.pem]"
    echo "Without the two files, Caddy obtains a public certificate and renews it."
    [[ ${1:-} = -h || ${1:-} = --help ]]
    exit
fi
host=$1
shift
[[ $host =~ ^[A-Za-z0-9.-]+$ ]] || fail "$host is not a host name. Give one like lab.example.org."
[ "$(id -u)" = 0 ] || fail "This needs root. Run it with sudo."
for file in "$@"; do
    grep -qs -- -----BEGIN "$file" || fail "$file is not a PEM file. Give the certificate, then its key."
done

apt-get update -qq
apt-get install -y -qq --no-install-recommends postgresql caddy python3-venv ca-certificates
id $user &>/dev/null ||
    useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin $user
install -d -m 700 -o $user -g $user /var/backups/tbscreen-lab
install -m 755 "$here/tbscreen-lab" "$here/tbscreen-lab-backup" /usr/local/bin/
install -m 644 "$here"/*.service "$here"/*.timer /etc/systemd/system/

# The database is reached by its socket, as the system user of the same name: no password exists.
service postgresql start
as_postgres() { (cd / && runuser -u postgres -- "$@"); }
has() { as_postgres psql -XAtc "SELECT 1 FROM $1 = '$user'" | grep -q 1; }
has "pg_roles WHERE rolname" || as_postgres createuser $user
if has "pg_database WHERE datname"; then
    tbscreen-lab-backup
else
    as_postgres createdb --owner $user --encoding UTF8 --locale C.UTF-8 --template template0 $user
fi

python3 -m venv $software
$software/bin/pip install --quiet --constraint "$checkout/constraints.txt" "${checkout}[lab]"

tls=
if [ $# = 2 ]; then
    install -m 640 -g caddy "$1" /etc/caddy/tbscreen-lab.crt
    install -m 640 -g caddy "$2" /etc/caddy/tbscreen-lab.key
fi
if [ -f /etc/caddy/tbscreen-lab.key ]; then
    tls="tls /etc/caddy/tbscreen-lab.crt /etc/caddy/tbscreen-lab.key"
fi
sed -e "s/@HOST@/$host/" -e "s#@TLS@#$tls#" "$here/site.caddy" >/etc/caddy/tbscreen-lab.caddy
grep -qx "import tbscreen-lab.caddy" /etc/caddy/Caddyfile ||
    echo "import tbscreen-lab.caddy" >>/etc/caddy/Caddyfile

systemctl --quiet enable tbscreen-lab.service tbscreen-lab-backup.timer caddy.service
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl restart tbscreen-lab.service tbscreen-lab-backup.timer caddy.service
fi
echo "The lab is at https://$host. Add its first user with: sudo tbscreen-lab user add NAME"
