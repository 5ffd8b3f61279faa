# A feedstock gets its compilers from conda-forge's pinning, and needs only c_stdlib_version.
c_compiler_version: ["14"]
cxx_compiler_version: ["14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
