# A tag such as v1.2.3 publishes the image and the chart to the repository's package registry, and the binaries as a release.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
      - id: names
        name: Check that the tag names the crate's version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -x "version = \"$version\"" Cargo.toml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  check:
    needs: version
    uses: ./.github/workflows/ci.yaml

  linux:
    needs: [version, check]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      IMAGE: ${{ needs.version.outputs.image }}:${{ needs.version.outputs.version }}
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - run: sudo scripts/check-image --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: |
          sudo buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
          sudo buildah push localhost/usher "$IMAGE-$ARCH"
          tar -czf "usher-linux-$ARCH.tar.gz" LICENSE -C target/image usher
      - uses: actions/upload-artifact@v4
        with:
          name: usher-linux-${{ matrix.arch }}
          path: usher-*.tar.gz

  macos:
    needs: check
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
      - run: |
          rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
          cargo build --release --locked --bin usher
          tar -czf usher-darwin-arm64.tar.gz LICENSE -C target/release usher
      - uses: actions/upload-artifact@v4
        with:
          name: usher-darwin-arm64
          path: usher-*.tar.gz

  publish:
    needs: [version, linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      IMAGE: ${{ needs.version.outputs.image }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          pattern: usher-*
          path: dist
          merge-multiple: true
      - name: Join the two images under one tag
        run: |
          docker login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Publish the chart and the manifests, which name that image
        run: |
          sed -i "s|^  repository: usher$|  repository: $IMAGE|" deploy/helm/usher/values.yaml
          helm package deploy/helm/usher --destination dist
          helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          helm push "dist/usher-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
          scripts/render-kustomize
          kubectl kustomize deploy/kustomize >dist/usher.yaml
      - name: Publish the release
        run: |
          (cd dist && sha256sum usher* >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
