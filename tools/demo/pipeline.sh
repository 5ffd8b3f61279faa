#!/usr/bin/env bash
# fMRI preprocessing with MRtrix3, from raw/ to derivatives/ in the working directory. It knows nothing of Sea.
# Usage: pipeline.sh [SUBJECT...]    (default: all)
set -euo pipefail
export MRTRIX_QUIET=1 MRTRIX_NTHREADS=1

preprocess() {
  local bold=raw/$1/bold.nii work=work/$1 out=derivatives/$1 volume
  mkdir -p "$work" "$out"
  mrmath "$bold" mean -axis 3 "$work/mean.nii"
  mrthreshold "$work/mean.nii" "$out/mask.nii"

  # Split the series, then mask each volume and scale it to a common mean.
  mrconvert "$bold" -datatype float32 "$work/volume-[].nii"
  for volume in "$work"/volume-*.nii; do
    mrcalc "$volume" "$out/mask.nii" -mult 1000 -mult \
      "$(mrstats "$volume" -mask "$out/mask.nii" -output mean | tr -d ' ')" -divide "${volume/volume-/scaled-}"
  done
  mrcat "$work"/scaled-*.nii -axis 3 "$work/scaled.nii"

  mrmath "$work/scaled.nii" mean -axis 3 "$out/mean.nii"
  mrmath "$work/scaled.nii" std -axis 3 "$work/std.nii"
  mrcalc "$out/mean.nii" "$work/std.nii" 1 -max -divide "$out/tsnr.nii"
  mrcalc "$work/scaled.nii" "$out/mean.nii" -subtract "$work/std.nii" 1 -max -divide "$work/z.nii"
  mrmath "$work/z.nii" absmax -axis 3 "$out/peak_z.nii"
  mrstats "$out/tsnr.nii" -mask "$out/mask.nii" -output median > "$out/median_tsnr.txt"
  rm -r "$work"
}

(($# > 0)) || set -- raw/sub-*
for subject; do preprocess "${subject#raw/}"; done
rmdir --ignore-fail-on-non-empty work
