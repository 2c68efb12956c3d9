# A Python with MineRL 0.4.4, for the minecraft: suite. It needs nothing of oneiro. This file has not been built.
#
#     docker build -t oneiro-minecraft - < docker/minecraft.Dockerfile
#     export ONEIRO_MINECRAFT_PYTHON="docker run -i --rm --init oneiro-minecraft xvfb-run -a python3"

FROM --platform=linux/amd64 ubuntu:24.04
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends software-properties-common gpg-agent \
    && add-apt-repository -y ppa:deadsnakes/ppa \
    && apt-get install -y --no-install-recommends \
    build-essential libgl1 libgl1-mesa-dri libglib2.0-0 libglu1-mesa libxcursor1 libxrandr2 libxxf86vm1 \
    openjdk-8-jdk python3.11-dev python3.11-venv x11-xserver-utils xauth xvfb \
    && rm -rf /var/lib/apt/lists/*
RUN python3.11 -m venv /venv
ENV PATH=/venv/bin:$PATH

# MineRL 0.4.4 is reported not to build from its source, since a Gradle plug-in that it names can no longer be fetched
# (https://github.com/minerllabs/minerl/issues/744). This is the built copy that DreamerV3's own Dockerfile installs.
ARG MINERL=https://github.com/danijar/minerl/releases/download/v0.4.4-patched/minerl_mirror-0.4.4-cp311-cp311-linux_x86_64.whl
RUN pip install --no-cache-dir "numpy<2" "$MINERL" \
    && python3 -c "import numpy; numpy.bool, numpy.int, numpy.float = bool, int, float; import minerl"
