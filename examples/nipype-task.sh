#!/bin/bash
# The template for Nipype's cluster plugins, which add each task's command below it.
[ -n "${SEA_TASK:-}" ] || SEA_TASK=1 exec sea run --policy nipype -- bash "$0"
