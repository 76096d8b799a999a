# `make image` builds this, from the folder that packaging/make-image-root fills.
FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title="lsprofd" \
      org.opencontainers.image.description="A continuous profiler for Linux" \
      org.opencontainers.image.version="$VERSION"
COPY . /
ENV PATH=/usr/bin
# It stays root, since runtimes give added capabilities to no other user.
ENTRYPOINT ["/usr/bin/lsprofd"]
