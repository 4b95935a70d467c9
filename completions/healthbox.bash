# shellcheck shell=bash
# Completions for healthbox and its applets.

_healthbox() {
    local word=${COMP_WORDS[COMP_CWORD]} applet=${1##*/} first=1 index
    local applets='sd-healthcheck health-checker health-probe health-watch sd-notify-test'
    local flags='' valued='' words='' runs_command=''
    if [[ $applet == healthbox ]] && ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} != -* ]]; then
        applet=${COMP_WORDS[1]} first=2
    fi

    case $applet in
    healthbox)
        flags='--list' valued='--install' words=$applets
        ;;
    sd-healthcheck)
        runs_command=yes
        ;;
    health-checker)
        flags='--boot --recover --dry-run --json' valued='--plugin-dir' words='status retry unpin'
        ;;
    health-probe)
        flags='--insecure'
        valued='--timeout --wait --status --contains --send --header --unix-socket --cacert --cert --key'
        valued+=' --field --method --body --max-age --password-file --tls-name'
        words='http:// https:// grpc:// grpcs:// postgres:// mysql:// redis:// dns:// tcp:// unix: unit: system: mount: writable: file:'
        ;;
    health-watch)
        flags='--user --force --json --prometheus' valued='--command --for'
        words='add remove pause resume status'
        ;;
    sd-notify-test)
        flags='--abstract --json' runs_command=yes
        valued='--watchdog --timeout-start --timeout-stop --for --reload-after --notify-access --env'
        ;;
    esac

    # With no candidates of ours, bash offers file names.
    COMPREPLY=()
    for ((index = first; index < COMP_CWORD; index++)); do
        if [[ " $valued " == *" ${COMP_WORDS[index]} "* ]]; then
            ((++index < COMP_CWORD)) && continue
            [[ $3 == --notify-access ]] && mapfile -t COMPREPLY < <(compgen -W 'main all' -- "$word")
            return 0
        elif [[ ${COMP_WORDS[index]} == = ]]; then
            # bash splits NAME=VALUE into three words.
            ((++index))
        elif [[ $runs_command && ${COMP_WORDS[index]} != -* ]]; then
            return 0
        fi
    done

    if [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "--help --version $flags $valued" -- "$word")
    elif [[ $runs_command ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$word")
    elif [[ $word != /* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
        [[ ${COMPREPLY[0]-} == *:* ]] && compopt -o nospace 2>/dev/null
    fi
    return 0
}

complete -o default -F _healthbox healthbox sd-healthcheck health-checker health-probe health-watch sd-notify-test
