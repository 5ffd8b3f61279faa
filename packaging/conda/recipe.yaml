# A recipe in conda-forge's format. In a checkout: rattler-build build -r packaging/conda -c conda-forge
context:
  version: 0.1.0

package:
  name: sea
  version: ${{ version }}

# A feedstock would give the url and the sha256 of a release here.
source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    # The usual flags would give a search path and a stack protector to the libraries that are loaded into every job.
    - export CPPFLAGS= CFLAGS= CXXFLAGS= LDFLAGS="-Wl,-rpath-link,$PREFIX/lib"
    - cmake -S . -B build -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX="$PREFIX" -DSEA_TESTS=OFF -DSEA_SLURM=OFF
    - cmake --build build --parallel "$CPU_COUNT"
    - cmake --install build --strip
  dynamic_linking:
    binary_relocation: [bin/sea, lib/sea/sea-peer, lib/sea/signal-witness, lib/sea/slurm/start-task]

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.20
    - ninja
    - pkg-config
  host:
    - cli11
    - cppzmq
    - fmt
    - libarchive
    - liburing
    - nlohmann_json
    - spdlog
    - tomlplusplus
    - xxhash
    - zeromq
    - zstd

tests:
  - script:
      - sea --version
      - mkdir base tier
      - cd base
      - sea run --no-history --tier ../tier -- sh -c 'echo local > f && grep -rqx local ../tier'
      - grep -x local f

about:
  summary: Runs unmodified pipelines on a node's own memory and disk
  license: MIT
  license_file: LICENSE
