#!/bin/sh
# Makes the certificates of a fleet on NATS, each in a subfolder of the current folder. See docs/fleet.md#on-nats.
# It leaves the ones that exist alone, so run it again to add a cluster, or after deleting a folder to renew that one.
# A certificate's common name is its user's name in NATS. This needs OpenSSL 3; any other issuer will do as well.
set -eu

fail() {
  echo "$1" >&2
  exit 2
}

new() {
  folder=$1
  shift
  [ ! -e "$folder/tls.crt" ] || return 0
  mkdir -p "$folder"
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 825 \
    -subj "/CN=$folder" -keyout "$folder/tls.key" -out "$folder/tls.crt" "$@"
}

signed() {
  new "$@" -CA ca/tls.crt -CAkey ca/tls.key -addext basicConstraints=critical,CA:FALSE
  [ -e "$1/ca.crt" ] || cp ca/tls.crt "$1/ca.crt"
}

case ${1-} in
  DNS:?* | IP:?*) address=$1 && shift ;;
  *) fail "Usage: $0 DNS:HOST|IP:ADDRESS CLUSTER..." ;;
esac
for name; do
  case $name in
    ca | server | routes | hub) fail "A cluster cannot be called $name, because another certificate has that name." ;;
    "" | -* | *- | *[![:lower:][:digit:]-]*) fail "A cluster's name has lower-case letters, digits and inner dashes." ;;
  esac
done

new ca -days 3650 -addext keyUsage=critical,keyCertSign
# The NATS servers use this one among themselves.
new routes -addext 'subjectAltName=DNS:*.nats-headless'
signed server -addext extendedKeyUsage=serverAuth -addext "subjectAltName=$address"
for name in hub "$@"; do
  signed "$name" -addext extendedKeyUsage=clientAuth
done
