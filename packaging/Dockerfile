# From the top of the checkout: docker build -f packaging/Dockerfile -t lsprofd:0.1.0 .

FROM debian:bookworm-slim AS build
WORKDIR /source
COPY scripts scripts
RUN scripts/install-packages build package
COPY . .
RUN make deb

FROM debian:bookworm-slim
COPY --from=build /source/build/lsprofd_*.deb /tmp/
# The standalone sysusers keeps the rest of systemd out.
RUN apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates systemd-standalone-sysusers \
        /tmp/lsprofd_*.deb && \
    rm -rf /tmp/lsprofd_*.deb /var/lib/apt/lists/*

# It stays root, since runtimes give added capabilities to no other user.
ENTRYPOINT ["/usr/bin/lsprofd"]
