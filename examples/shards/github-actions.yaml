# One campaign over four runners, with a new seed each night. In a checkout of csisim, copy it
# to .github/workflows/.
name: campaign
on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch: {}
permissions:
  contents: read
jobs:
  explore:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make build && mkdir results
      - run: >-
          bin/csisim explore generated --seed $GITHUB_RUN_NUMBER --runs 40000
          --shard $SHARD/4 --out results/shard-$SHARD --json > results/shard-$SHARD.json
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: results
  merge:
    needs: explore
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
          path: results
      - run: make build
      - run: bin/csisim merge results/shard-*.json
