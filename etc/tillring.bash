# shellcheck shell=bash
# Completion for bash.  Made from the source by contrib/write-reference.
_tillring() {
    local typed=${COMP_WORDS[COMP_CWORD]} options='--config --state --help' words at=1
    while [[ ${COMP_WORDS[at]-} =~ ^(-c|--config|--state)$ ]]; do at=$((at + 2)); done
    case ${COMP_WORDS[at]-} in
    run) options+=' --until-end --restore --set --field --format --source' words='' ;;
    export) options+=' --format --store --from --to' words='sales stores velocity rejects' ;;
    check) options+=' --settings-only --set --field --format --source' words='' ;;
    demo) options+=' --duration' words='' ;;
    generate) options+=' --count --seed --shape --format --schema --schema-id --stores --categories --products --start --span --disorder --shuffled --rate --mixed --local-times --skus-only --dimensions --hot-store --duplicates --part --brokers --topic --kafka --token-file --token-command --token-provider' words='' ;;
    size) options+=' --json --rate --event-size --stores --categories --products --recovery --outage --round-trip --days' words='' ;;
    status) options+=' --json' words='' ;;
    doctor) options+=' --json' words='' ;;
    batches) options+=' --json' words='' ;;
    shards) options+=' --json' words='' ;;
    settings) options+=' --json' words='' ;;
    pause) options+=' --json' words='' ;;
    resume) options+=' --json' words='' ;;
    reload) options+=' --json' words='' ;;
    restart) options+=' --json' words='' ;;
    scale) options+=' --json' words='' ;;
    backup) options+=' --json' words='' ;;
    restore) options+=' --json' words='' ;;
    rejects) options+=' --json --set --field --format --source' words='retry clear' ;;
    token) options+=' --store --region --expires' words='' ;;
    drop-table) options+=' --json' words='' ;;
    recount) options+=' --json --from --to --store --table --dry-run --force --set --field --format --source' words='' ;;
    resync) options+=' --json' words='' ;;
    stop) options+=' --json' words='' ;;
    reference) options+='' words='commands settings tables doctor man bash' ;;
    esac
    ((COMP_CWORD != at)) || words='run export check demo generate size status doctor batches shards settings pause resume reload restart scale backup restore rejects token drop-table recount resync stop reference'
    [[ $typed != -* ]] || words=$options
    case ${COMP_WORDS[COMP_CWORD - 1]} in
    -c | --config | --state) words= ;;
    --set) words='state= workers= cpus= shards= trigger= batch_events_max= memory= window= timezone= day_start= baseline= currency= watermark= idle= late= max_ahead= max_age= dedupe= retention= provisional_ttl= provisional_max= rejects_max= backup_to= backup_every= backup_keep= backup_credentials= backup_endpoint= io_uring= log_format=' && compopt -o nospace 2>/dev/null ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$typed")
}
complete -o default -F _tillring tillring
