# shellcheck shell=sh
# HEAD is detached during a rebase, whose commits have been reviewed.
case $(git symbolic-ref -q HEAD || true) in
  '' | refs/heads/okstra/*) ;;
  *)
    if "${okstra_program:-okstra}" review --commit HEAD --detach --panes off </dev/null >/dev/null; then
      echo "okstra is reviewing the commit. To see the result: okstra wait" >&2
    fi
    ;;
esac
