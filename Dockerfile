# docker build -t oarlock:0.1.0-cpu .
# docker build -t oarlock:0.1.0-cuda --target cuda .

# Any Debian or Ubuntu image whose python3 is 3.11 or later.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libstdc++6 python3 tini \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build-cpu
RUN apt-get update && apt-get install -y --no-install-recommends cmake g++ ninja-build python3-pip python3-venv
RUN python3 -m venv --without-pip /opt/oarlock
WORKDIR /source
COPY CMakeLists.txt LICENSE README.md pyproject.toml requirements.lock ./
COPY engine engine
COPY service service
COPY models/shapes models/shapes
RUN export PIP_CONSTRAINT=/source/requirements.lock \
    && pip wheel --no-cache-dir --no-deps --wheel-dir /wheel . \
    && pip --python /opt/oarlock install --no-cache-dir "$(echo /wheel/*.whl)[grpc,otel]"

FROM build-cpu AS build-cuda
# CUDA 12 runs on drivers from 525 on. CUDA 13 needs 580.
ARG CUDA=12
COPY deploy/cuda${CUDA}.lock ./
RUN pip --python /opt/oarlock install --no-cache-dir --no-deps --requirement cuda${CUDA}.lock

FROM python AS runtime
# For PDFs that name a font without embedding it.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-liberation2 fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp oarlock && install -d -o oarlock /cache
# Mounting a folder on /models replaces the demo.
COPY models/shapes /models/shapes
ENV PATH=/opt/oarlock/bin:$PATH OARLOCK_HOST=0.0.0.0 XDG_CACHE_HOME=/cache PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 8000 8001
# Process 1 ignores a signal for which it has no handler yet, so tini takes that place.
ENTRYPOINT ["tini", "--", "oarlock"]
CMD ["serve", "/models"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/oarlock /opt/oarlock
ENV OARLOCK_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build-cpu /opt/oarlock /opt/oarlock
ENV OARLOCK_DEVICE=cpu
