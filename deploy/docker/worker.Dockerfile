# Replay workers with their own engine, on a GPU or a CPU. From the repository's root:
#   docker build -f deploy/docker/worker.Dockerfile --build-arg MODEL=... -t rescind-worker:0.1.0 .
# For a model that needs a token, add: --secret id=hub,env=HF_TOKEN
# PyPI's PyTorch brings its own CUDA libraries, so a node needs only the driver.
ARG MODEL=HuggingFaceTB/SmolLM2-135M-Instruct

FROM python:3.11-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY schema schema
COPY streams streams
COPY sdk sdk
COPY services services
RUN python -m venv /opt/rescind && \
    /opt/rescind/bin/pip install --no-cache-dir --constraint constraints.txt ".[cluster,replay]"

# The model is part of the image, so every worker has the same weights and none needs the internet.
# Its folder has its name, by which a worker knows the sessions that were made with it.
ARG MODEL
RUN --mount=type=secret,id=hub HF_TOKEN_PATH=/run/secrets/hub HF_HUB_DISABLE_TELEMETRY=1 \
    /opt/rescind/bin/python -c "import huggingface_hub as hub; \
hub.snapshot_download('$MODEL', local_dir='/models/$MODEL', \
allow_patterns=['*.json', '*.safetensors', '*.txt', '*.jinja', '*.model'])"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/rescind /opt/rescind
COPY --from=build /models /models
ARG MODEL
RUN ln -s "/models/$MODEL" /model
# PyTorch asks for the user's name, and this user has no entry in /etc/passwd.
ENV PATH=/opt/rescind/bin:$PATH HOME=/tmp USER=rescind PYTHONUNBUFFERED=1 RESCIND_LOG=json \
    HF_HUB_OFFLINE=1 NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["rescind"]
