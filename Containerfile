# crosstrain for the CPU alone. docs/install.md has the commands, and cuda/ and hip/ the GPU images.
# BASE is Debian 12, or another base with apt and Python 3.11 or newer.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    ca-certificates ccache g++ python3-dev python3-venv
ARG EXTRAS=caffe,keras
WORKDIR /source
COPY . .
RUN --mount=type=cache,id=crosstrain,target=/root/.cache/ccache \
    CROSSTRAIN_TARGETS=none sh ci/install-in-image "${EXTRAS}"

FROM ${BASE}
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home --uid 10001 trainer
COPY --from=build /opt/crosstrain /opt/crosstrain
ENV PATH=/opt/crosstrain/bin:${PATH}
USER 10001
WORKDIR /home/trainer
CMD ["crosstrain", "doctor"]
