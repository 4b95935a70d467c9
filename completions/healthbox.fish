# Completions for healthbox and its applets.

for applet in healthbox sd-healthcheck health-checker health-probe health-watch sd-notify-test
    # fish reads this file once under each name.
    complete -c $applet -e
    complete -c $applet -s h -l help -d 'Show the usage'
    complete -c $applet -l version -d 'Show the version'
end

complete -c healthbox -l list -d 'Name the applets'
complete -c healthbox -l install -x -a '(__fish_complete_directories)' -d 'Make the links in this directory'
complete -c healthbox -n __fish_use_subcommand -f -a 'sd-healthcheck health-checker health-probe health-watch sd-notify-test'
complete -c healthbox -n 'not __fish_use_subcommand' -f -a '(__fish_complete_subcommand)'

complete -c sd-healthcheck -f -a '(__fish_complete_subcommand)'

complete -c health-checker -l boot -d 'Run as the unit does: record a pass, recover during start-up'
complete -c health-checker -l recover -d 'Recover although the machine is not starting up'
complete -c health-checker -l dry-run -d 'Say what would be done, and change nothing'
complete -c health-checker -l plugin-dir -x -a '(__fish_complete_directories)' -d 'Try the plugins of this directory, as a dry run'
complete -c health-checker -l json -d 'Report as JSON'
complete -c health-checker -f -a 'status retry unpin'

complete -c health-probe -l timeout -x -d 'Limit for one attempt'
complete -c health-probe -l wait -x -d 'Retry for this long'
complete -c health-probe -l status -x -d 'HTTP statuses that are healthy'
complete -c health-probe -l contains -x -d 'Text that the reply must hold'
complete -c health-probe -l send -x -d 'Text to send to a socket'
complete -c health-probe -l header -x -d 'Request header, or @FILE'
complete -c health-probe -l unix-socket -r -F -d 'Connect through this socket'
complete -c health-probe -l cacert -r -F -d 'Certificates to trust'
complete -c health-probe -l cert -r -F -d 'Client certificate'
complete -c health-probe -l key -r -F -d 'Key of the client certificate'
complete -c health-probe -l field -x -d 'Value that the JSON body must have'
complete -c health-probe -l method -x -d 'HTTP method'
complete -c health-probe -l body -x -d 'Body of the request'
complete -c health-probe -l max-age -x -d 'How old the file may be'
complete -c health-probe -l password-file -r -F -d 'Log in with the password in this file'
complete -c health-probe -l tls-name -x -d 'Name that the certificate must have'
complete -c health-probe -l insecure -d 'Do not verify the server'
complete -c health-probe -f -a 'http:// https:// grpc:// grpcs:// postgres:// mysql:// redis:// dns:// tcp:// unix: unit: system: mount: writable: file:'

complete -c health-watch -l user -d 'Work on your own units'
complete -c health-watch -l command -x -d 'Check with this shell command'
complete -c health-watch -l force -d 'Do not try the check first'
complete -c health-watch -l for -x -d 'Resume after this long'
complete -c health-watch -l json -d 'Print the status as JSON'
complete -c health-watch -l prometheus -d 'Print the status as metrics'
complete -c health-watch -n __fish_use_subcommand -f -a 'add remove pause resume status'

complete -c sd-notify-test -l watchdog -x -d 'As WatchdogSec='
complete -c sd-notify-test -l timeout-start -x -d 'As TimeoutStartSec='
complete -c sd-notify-test -l timeout-stop -x -d 'As TimeoutStopSec='
complete -c sd-notify-test -l for -x -d 'Stop this long after readiness'
complete -c sd-notify-test -l reload-after -x -d 'Reload this long after readiness'
complete -c sd-notify-test -l notify-access -x -a 'main all' -d 'As NotifyAccess='
complete -c sd-notify-test -l env -x -d 'Set a variable for the command'
complete -c sd-notify-test -l abstract -d 'Use an abstract socket'
complete -c sd-notify-test -l json -d 'Print JSON'
complete -c sd-notify-test -f -a '(__fish_complete_subcommand)'
