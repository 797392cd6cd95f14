# Publishes a tag such as v1.2.3 to the packages and releases of whichever repository this runs in.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions: {}
defaults:
  run:
    shell: bash
jobs:
  release:
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
      # Cosign signs with the workflow's own identity, so there is no key to keep.
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Name the release
        run: |
          version=${GITHUB_REF_NAME#v}
          for found in "$(uv version --short)" $(helm show chart infra/chart | sed -nE 's/^(version|appVersion): //p'); do
            if [ "$found" != "$version" ]; then
              echo "::error::The tag says $version, but pyproject.toml or Chart.yaml says $found."
              exit 1
            fi
          done
          # Registries take only lower case.
          printf 'VERSION=%s\nIMAGE=ghcr.io/%s\n' "$version" "${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      # The wheel and the image are both built from this file, so the pages of either link to this version's runbook.
      - name: Link the runbook
        run: |
          url=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/on-call.md
          printf '\n[project.urls]\nRunbook = "%s"\n' "$url" >> pyproject.toml
      - name: Build the wheel
        run: uv build --wheel --out-dir "$RUNNER_TEMP/dist"

      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build and push the image
        id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          file: infra/Dockerfile
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}

      - name: Package the chart
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          cp -r infra/chart "$RUNNER_TEMP/chart"
          # The published chart installs exactly the image that is signed with it.
          sed -i "/^image:/,/^$/ {s|repository: \"\"|repository: $IMAGE|; s|tag: \"\"|tag: $VERSION@$DIGEST|}" "$RUNNER_TEMP/chart/values.yaml"
          helm package "$RUNNER_TEMP/chart" --destination "$RUNNER_TEMP/dist"
      - name: Push the chart, and sign everything
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          pushed=$(helm push "$RUNNER_TEMP/dist/helmhold-$VERSION.tgz" "oci://$IMAGE/charts" 2>&1 | tee /dev/stderr)
          cosign sign --yes "$IMAGE@$DIGEST" "$IMAGE/charts/helmhold@$(sed -n 's/^Digest: //p' <<< "$pushed")"
          for file in "$RUNNER_TEMP"/dist/*; do
            cosign sign-blob --yes --bundle "$file.sigstore.json" "$file"
          done
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes "CHANGELOG.md has the changes and the upgrade steps." "$RUNNER_TEMP"/dist/*
