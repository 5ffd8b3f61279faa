# shellcheck shell=bash disable=SC2034
# Sea around each task of Nextflow, outside its container: process.beforeScript = 'source /path/to/task.bash'
# Nextflow's script for the task starts again under Sea, which takes its process id and so gets Slurm's signals.
if [[ ${SEA_TASK:-} != "$PWD" ]]; then
  [[ -z ${NXF_SCRATCH:-} ]] || rmdir "$NXF_SCRATCH"
  SEA_TASK=$PWD exec sea run --policy nextflow -- bash "$0"
fi

# on_exit writes .exitcode, at which Nextflow starts the next tasks, so the outputs must be on the base by then.
flush_and_exit() {
  local status=$?
  set +e
  sea flush || ((${nxf_main_ret:-0} != 0)) || nxf_main_ret=74
  (exit "$status")
  on_exit
}
trap flush_and_exit EXIT
