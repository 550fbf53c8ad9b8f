#!/bin/sh
# Makes a CA and a server certificate for running the guard by hand. Not for production.
#
#   certs/generate.sh DIR [NAME...]
#
# Writes ca.crt, tls.crt and tls.key into DIR. The certificate lasts 30 days, and names localhost,
# 127.0.0.1 and each NAME, a host name or an IP address. The CA's key is thrown away.
set -eu

if [ $# -eq 0 ]; then
  echo "usage: $0 DIR [NAME...]" >&2
  exit 2
fi
directory=$1
shift

names=DNS:localhost,IP:127.0.0.1
for name in "$@"; do
  case $name in
    '' | *[!A-Za-z0-9.:-]*) echo "$0: not a host name or an IP address: $name" >&2 && exit 2 ;;
    *:*) names=$names,IP:$name ;;
    *[!0-9.]*) names=$names,DNS:$name ;;
    *) names=$names,IP:$name ;;
  esac
done

umask 077
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >"$work/openssl.cnf" <<END
[req]
distinguished_name = subject
[subject]
[authority]
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
subjectAltName = $names
END

quietly() {
  "$@" 2>"$work/log" || { cat "$work/log" >&2 && exit 1; }
}

for key in ca tls; do
  quietly openssl ecparam -name prime256v1 -genkey -noout -out "$work/$key.key"
done
quietly openssl req -x509 -new -sha256 -days 30 -subj "/CN=driftlock development CA" \
  -config "$work/openssl.cnf" -extensions authority -key "$work/ca.key" -out "$work/ca.crt"
quietly openssl req -new -subj /CN=driftlock \
  -config "$work/openssl.cnf" -key "$work/tls.key" -out "$work/tls.csr"
quietly openssl x509 -req -sha256 -days 30 -set_serial 1 -in "$work/tls.csr" -out "$work/tls.crt" \
  -CA "$work/ca.crt" -CAkey "$work/ca.key" -extfile "$work/openssl.cnf" -extensions server

mkdir -p -- "$directory"
mv -- "$work/ca.crt" "$work/tls.crt" "$work/tls.key" "$directory"
