# shellcheck shell=sh
# Prints a duration such as 90s, 250ms or 1.5h in milliseconds.
milliseconds() {
  count=${1%%[!0-9]*}
  case $1 in
    *h) echo $((count * 3600000)) ;;
    *m | *ms) echo $((count * 60000)) ;;
    *s) echo $((count * 1000)) ;;
    *) return 1 ;;
  esac
}
