# A static binary in an image with no shell. Build it natively for amd64 or arm64; scripts/check-image tests it.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY . .
# The two caches keep downloaded and compiled dependencies between builds. Copied files keep their own times, so
# `touch` tells cargo that the crate is new. With --target, the flag does not reach macros, which cannot be static.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    target=$(rustc --print host-tuple) && \
    touch src/lib.rs src/main.rs && \
    RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --bin usher --target "$target" && \
    install -D "target/$target/release/usher" /out/usr/bin/usher && \
    install -D -m 644 LICENSE /out/usr/share/licenses/usher/LICENSE && \
    install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt && \
    install -d -m 1777 /out/tmp

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title=usher org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /out/ /
USER 65532:65532
WORKDIR /tmp
ENV USHER_LISTEN=0.0.0.0:8443 USHER_ADMIN_LISTEN=0.0.0.0:8080
EXPOSE 8443 8080
ENTRYPOINT ["/usr/bin/usher"]
CMD ["serve"]
