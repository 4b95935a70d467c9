#compdef healthbox sd-healthcheck health-checker health-probe health-watch sd-notify-test

local applet=$service
local -a common=('(- *)'{-h,--help}'[show the usage]' '(- *)--version[show the version]')

if [[ $applet == healthbox && $CURRENT -gt 2 && $words[2] != -* ]]; then
  shift words
  (( CURRENT-- ))
  applet=$words[1]
fi

case $applet in
healthbox)
  _arguments $common \
    '(- *)--list[name the applets]' \
    '(- *)--install[make the links in this directory]:directory:_directories' \
    '1:applet:(sd-healthcheck health-checker health-probe health-watch sd-notify-test)'
  ;;
sd-healthcheck)
  _arguments -S -A '-*' $common '*::service:_normal'
  ;;
health-checker)
  _arguments $common \
    '--boot[run as the unit does: record a pass, recover during start-up]' \
    '--recover[recover although the machine is not starting up]' \
    '--dry-run[say what would be done, and change nothing]' \
    '--plugin-dir[try the plugins of this directory, as a dry run]:directory:_directories' \
    '--json[report as JSON]' \
    '1:command:(status retry unpin)'
  ;;
health-probe)
  _arguments $common \
    '--timeout[limit for one attempt]:duration: ' \
    '--wait[retry for this long]:duration: ' \
    '--status[HTTP statuses that are healthy]:list: ' \
    '*--contains[text that the reply must hold]:text: ' \
    '--send[text to send to a socket]:text: ' \
    '*--header[request header, or @FILE]:header: ' \
    '--unix-socket[connect through this socket]:file:_files' \
    '--cacert[certificates to trust]:file:_files' \
    '--cert[client certificate]:file:_files' \
    '--key[key of the client certificate]:file:_files' \
    '*--field[value that the JSON body must have]:pointer=value: ' \
    '--method[HTTP method]:method: ' \
    '--body[body of the request]:text: ' \
    '--max-age[how old the file may be]:duration: ' \
    '--password-file[log in with the password in this file]:file:_files' \
    '--tls-name[name that the certificate must have]:name: ' \
    '--insecure[do not verify the server]' \
    '1:target:{compadd -S "" http:// https:// grpc:// grpcs:// postgres:// mysql:// redis:// dns:// tcp:// unix: unit: system: mount: writable: file:}'
  ;;
health-watch)
  _arguments $common \
    '--user[work on your own units]' \
    '--command[add: check with this shell command]:command: ' \
    '--force[add: do not try the check first]' \
    '--for[pause: resume after this long]:duration: ' \
    '--json[status: print JSON]' \
    '--prometheus[status: print metrics]' \
    '1:verb:(add remove pause resume status)' '*:unit or probe:_default'
  ;;
sd-notify-test)
  _arguments -S -A '-*' $common \
    '--watchdog[as WatchdogSec=]:duration: ' \
    '--timeout-start[as TimeoutStartSec=]:duration: ' \
    '--timeout-stop[as TimeoutStopSec=]:duration: ' \
    '--for[stop this long after readiness]:duration: ' \
    '--reload-after[reload this long after readiness]:duration: ' \
    '--notify-access[as NotifyAccess=]:sender:(main all)' \
    '*--env[set a variable for the command]:assignment: ' \
    '--abstract[use an abstract socket]' \
    '--json[print JSON]' \
    '*::command:_normal'
  ;;
esac
