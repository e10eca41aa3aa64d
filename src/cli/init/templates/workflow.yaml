name: policies
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install usher
        # Set one of these under Settings > Secrets and variables > Actions > Variables.
        env:
          # The image that your cluster runs.
          USHER_IMAGE: ${{ vars.USHER_IMAGE }}
          # Or the address of a release's usher-linux-amd64.tar.gz.
          USHER_URL: ${{ vars.USHER_URL }}
        run: |
          mkdir -p "$RUNNER_TEMP/bin"
          if [ -n "$USHER_IMAGE" ]; then
            docker cp "$(docker create "$USHER_IMAGE"):/usr/bin/usher" "$RUNNER_TEMP/bin/usher"
          elif [ -n "$USHER_URL" ]; then
            curl --fail --silent --show-error --location --output "$RUNNER_TEMP/usher.tar.gz" "$USHER_URL"
            tar -xzf "$RUNNER_TEMP/usher.tar.gz" -C "$RUNNER_TEMP/bin" usher
          else
            echo "::error::Set the repository variable USHER_IMAGE to an image of usher {{version}}, or USHER_URL to its usher-linux-amd64.tar.gz."
            exit 1
          fi
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: |
          usher check{{flag}} -o github
      - run: |
          usher test{{flag}}
      - name: Show what the pull request changes
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          set -o pipefail
          usher plan{{flag}} --from "$BASE" -o markdown --fail-on refused,unschedulable,noRoom \
            examples --resources cluster | tee -a "$GITHUB_STEP_SUMMARY"
