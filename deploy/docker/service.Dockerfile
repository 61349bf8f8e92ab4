# Gateways, processors, set-up and back-up. From the repository's root:
#   docker build -f deploy/docker/service.Dockerfile -t rescind:0.1.0 .
FROM python:3.11-bookworm AS build
ARG EXTRAS=cluster
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY schema schema
COPY streams streams
COPY sdk sdk
COPY services services
RUN python -m venv /opt/rescind && /opt/rescind/bin/pip install --no-cache-dir ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/rescind /opt/rescind
ENV PATH=/opt/rescind/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 RESCIND_LOG=json
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["rescind"]
