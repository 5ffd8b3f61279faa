# shellcheck shell=bash
set -e
export MRTRIX_QUIET=1 MRTRIX_NTHREADS=1
mkdir -p work derivatives/sub-01
python3 - <<'PY'
import struct
header = b"mrtrix image\ndim: 16,16,12,4\nvox: 2,2,2,1\nlayout: +0,+1,+2,+3\ndatatype: Float32LE\nfile: . 128\nEND\n"
voxels = [n * 7919 % 1000 for n in range(16 * 16 * 12 * 4)]
open("bold.mif", "wb").write(header.ljust(128, b"\0") + struct.pack(f"<{len(voxels)}f", *voxels))
PY
mrconvert bold.mif work/bold.nii && mrmath work/bold.nii mean -axis 3 work/mean.nii
mrconvert work/bold.nii 'work/volume-[].nii' && mrcat work/volume-?.nii -axis 3 work/joined.nii.gz
mrthreshold work/mean.nii work/mask.nii && mrfilter work/joined.nii.gz smooth -fwhm 5 work/smooth.nii
MRTRIX_TMPFILE_DIR=work mrcalc work/smooth.nii work/mask.nii -mult - | mrconvert - derivatives/sub-01/preproc.nii
mrstats derivatives/sub-01/preproc.nii && ls work
