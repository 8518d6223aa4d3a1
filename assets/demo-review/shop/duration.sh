# shellcheck shell=sh
# Prints a duration such as 90s in milliseconds.
milliseconds() {
  count=${1%%[!0-9]*}
  case $1 in
    *m) echo $((count * 60000)) ;;
    *s) echo $((count * 1000)) ;;
    *) echo "$count" ;;
  esac
}
