# Gateways, processors, set-up and back-up. From the repository's root:
#   docker build -f deploy/docker/service.Dockerfile -t rescind:0.1.0 .
FROM python:3.11-bookworm AS build
ARG EXTRAS=cluster,semantic
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY schema schema
COPY streams streams
COPY sdk sdk
COPY services services
RUN python -m venv /opt/rescind && \
    /opt/rescind/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

# Pods may not reach the internet, so the embedder is part of the image. Leave it empty for none.
ARG EMBEDDER=default
RUN mkdir /models && if [ -n "$EMBEDDER" ]; then HF_HOME=/models HF_HUB_DISABLE_TELEMETRY=1 \
/opt/rescind/bin/python -c "import rescind, sys, tempfile; \
rescind.open(tempfile.mkdtemp(), embedder=sys.argv[1]).space().agent('a').remember('fetch it')" \
"$EMBEDDER" && chmod -R a+rX /models; fi

FROM python:3.11-slim-bookworm
COPY --from=build /opt/rescind /opt/rescind
COPY --from=build /models /models
ENV PATH=/opt/rescind/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 RESCIND_LOG=json \
    HF_HOME=/models HF_HUB_OFFLINE=1
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["rescind"]
