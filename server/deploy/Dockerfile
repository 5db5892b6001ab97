# An image of tarn-server, from the archive that ./dev package writes. In the checkout:
#
#   docker build --file server/deploy/Dockerfile --tag tarn-server out/dist
#   docker run --gpus all --publish 127.0.0.1:8000-8001:8000-8001 --volume "$PWD/models:/models:ro" tarn-server
#
# The archive carries its libraries but NVIDIA's, and needs a glibc as new as its build machine's.
# For the CPU alone, --build-arg BASE=debian:12-slim is enough.
ARG BASE=nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04

FROM ${BASE} AS unpacked
ADD tarn-*-linux-*.tar.gz /unpacked/
RUN mv /unpacked/tarn-* /opt/tarn

FROM ${BASE}
COPY --from=unpacked /opt/tarn /opt/tarn
USER 65532:65532
EXPOSE 8000 8001
# Within a container, loopback is reached by nothing.
ENTRYPOINT ["/opt/tarn/bin/tarn-server", "--address", "0.0.0.0"]
CMD ["/models"]
