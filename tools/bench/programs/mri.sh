#!/usr/bin/env bash
# An fMRI preprocessing chain with MRtrix3.
set -e
export MRTRIX_QUIET=1 MRTRIX_NTHREADS=1
mkdir work
mrconvert bold.nii -datatype float32 work/float.nii
mrmath work/float.nii mean -axis 3 work/mean.nii
mrthreshold work/mean.nii work/mask.nii
mrcalc work/float.nii work/mask.nii -mult work/masked.nii
mrcalc work/masked.nii work/mean.nii -subtract work/centred.nii
mrmath work/centred.nii std -axis 3 work/std.nii
mrcalc work/centred.nii work/std.nii 1 -add -divide work/z.nii
mrmath work/z.nii absmax -axis 3 out/peak.nii
mrcalc work/mean.nii work/std.nii 1 -add -divide out/tsnr.nii
rm -r work
