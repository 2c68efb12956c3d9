# A Python with DeepMind Lab, for the dmlab: suite. It needs nothing of oneiro. This file has not been built.
#
#     docker build -t oneiro-dmlab - < docker/dmlab.Dockerfile
#     export ONEIRO_DMLAB_PYTHON="docker run -i --rm oneiro-dmlab python3"

FROM --platform=linux/amd64 ubuntu:22.04 AS build
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
    build-essential ca-certificates curl freeglut3-dev gettext git libffi-dev libglu1-mesa-dev libosmesa6-dev \
    libsdl2-dev pkg-config python-is-python3 python3-dev python3-numpy python3-pip python3-setuptools python3-wheel \
    unzip zip zlib1g-dev

# DreamerV3's Dockerfile pins this Bazel, since Bazel 8 fails. DeepMind Lab would also take Abseil's newest commit.
ARG BAZEL=7.4.1 ABSEIL=20230125.3
RUN curl -fsSL -o /usr/local/bin/bazel \
    "https://github.com/bazelbuild/bazel/releases/download/$BAZEL/bazel-$BAZEL-linux-x86_64" \
    && chmod +x /usr/local/bin/bazel
RUN git clone --depth 1 --branch "$ABSEIL" https://github.com/abseil/abseil-cpp /abseil \
    && git clone --depth 1 https://github.com/google-deepmind/lab /lab
WORKDIR /lab
RUN bazel build -c opt --cxxopt=-std=c++17 --enable_bzlmod=false --enable_workspace=true \
    --override_repository=com_google_absl=/abseil //python/pip_package:build_pip_package \
    && PYTHON_BIN_PATH=/usr/bin/python3 bazel-bin/python/pip_package/build_pip_package /wheels \
    && pip install --no-deps --target /packages /wheels/*.whl

FROM --platform=linux/amd64 ubuntu:22.04
RUN apt-get update && apt-get install -y --no-install-recommends \
    libegl1 libgl1 libglu1-mesa libosmesa6 libsdl2-2.0-0 python3 python3-numpy python3-setuptools python3-six \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /packages /packages
ENV PYTHONPATH=/packages
RUN python3 -c "import deepmind_lab; deepmind_lab.Lab('contributed/dmlab30/rooms_watermaze', []).reset()"
