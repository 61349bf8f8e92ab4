#!/usr/bin/env bash
# For a machine that reaches Debian's packages and no image registry: makes a stand-in for the two
# base images that the Dockerfiles name. Run it as root before `make images`.
set -euo pipefail

base=$(buildah from scratch)
trap 'buildah rm "$base" >/dev/null' EXIT
root=$(buildah mount "$base")
debootstrap --variant=minbase --include=python3,python3-venv,python-is-python3,ca-certificates \
    bookworm "$root" >/dev/null

# A build trusts the same authorities as this machine, and reaches the model hub in the same way.
bundle=/etc/ssl/certs/ca-certificates.crt
cp "$bundle" "$root$bundle"
for variable in PIP_CERT SSL_CERT_FILE; do
    buildah config --env "$variable=$bundle" "$base"
done
for variable in HF_HUB_DISABLE_XET HF_HUB_ETAG_TIMEOUT HF_HUB_DOWNLOAD_TIMEOUT; do
    [ -z "${!variable:-}" ] || buildah config --env "$variable=${!variable}" "$base"
done
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"

buildah commit --quiet "$base" python:3.11-bookworm
buildah tag python:3.11-bookworm python:3.11-slim-bookworm
