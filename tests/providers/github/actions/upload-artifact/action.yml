name: Stand-in for upload-artifact, which like the real one loses file modes
inputs:
  name: {}
  path: {}
  if-no-files-found: {}
  include-hidden-files: {}
  overwrite: {}
  compression-level: {}
  retention-days: {}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        SOURCE: ${{ inputs.path }}
        IF_NONE: ${{ inputs.if-no-files-found }}
      run: |
        if [ ! -e "$SOURCE" ]; then test "$IF_NONE" != error; exit; fi
        [ -f "$SOURCE" ] || SOURCE=$SOURCE/.
        mkdir -p "$STORE/$NAME"
        cp -rL --no-preserve=mode "$SOURCE" "$STORE/$NAME"
