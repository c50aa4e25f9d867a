# From the repository's root: docker build -f deploy/Dockerfile -t ctronline .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/ctronline && /opt/ctronline/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[avro,confluent,msk,protobuf]'

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/ctronline ctronline \
    && install -d -o ctronline -g ctronline /var/lib/ctronline /var/cache/ctronline
COPY --from=build /opt/ctronline /opt/ctronline
# Kernels are compiled at first start and not here, because their machine code is for the CPU that runs them.
ENV PATH=/opt/ctronline/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/ctronline \
    PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /var/lib/ctronline
EXPOSE 8050 9108
ENTRYPOINT ["ctronline"]
CMD ["worker"]
