# shellcheck shell=sh
okstra_refs=$(cat)
printf '%s\n' "$okstra_refs" | while read -r okstra_ref okstra_commit okstra_target _; do
  case $okstra_target in '' | refs/tags/* | refs/notes/*) continue ;; esac
  case $okstra_ref in
    '(delete)') continue ;;
    refs/heads/*) ;;
    *)
      okstra_ref=$(git symbolic-ref -q HEAD || true)
      if [ -z "$okstra_ref" ] || [ "$(git rev-parse -q --verify HEAD)" != "$okstra_commit" ]; then
        okstra_ref=$(git for-each-ref --count=1 --points-at="$okstra_commit" --format='%(refname)' refs/heads)
      fi
      okstra_ref=${okstra_ref:-$okstra_commit}
      ;;
  esac
  case $okstra_ref in refs/heads/okstra/*) continue ;; esac
  okstra_status=0
  "${okstra_program:-okstra}" review --committed --branch="${okstra_ref#refs/heads/}" --fail-on high </dev/null || okstra_status=$?
  case $okstra_status in
    0) ;;
    4) echo "okstra stopped the push. Fix or dismiss its findings, or push with --no-verify." >&2 && exit 1 ;;
    *) echo "okstra did not review $okstra_ref, and lets the push go on." >&2 ;;
  esac
done || exit 1
if [ -n "$okstra_refs" ]; then
  exec <<REFS
$okstra_refs
REFS
fi
