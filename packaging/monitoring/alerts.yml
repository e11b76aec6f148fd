# Prometheus rules for xlfs. They need only the cluster page; see xlfs-monitoring(7).
groups:
  - name: xlfs-replication
    rules:
      # Set this to the recovery point objective, in seconds.
      - record: xlfs:rpo_objective_seconds
        expr: vector(300)

      - alert: XlfsRpoExceeded
        expr: xlfs_replication_rpo_seconds > scalar(xlfs:rpo_objective_seconds)
        labels: {severity: critical}
        annotations:
          summary: "Losing {{ $labels.instance }} now would lose {{ $value | humanizeDuration }} of writes that {{ $labels.peer }} lacks."
          description: "`xlfs status` says why, and `xlfs owed` lists them."

      - alert: XlfsRpoUnknown
        expr: xlfs_replication_peer_online unless xlfs_replication_rpo_seconds
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} has no whole copy of {{ $labels.instance }} yet."
          description: "A first copy takes time. If the backlog in `xlfs status` stands still, look at its error."

      - alert: XlfsPeerOffline
        expr: xlfs_replication_peer_online == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.peer }}."
          description: "New writes have one copy, or fail if the peer is strict. Sending resumes by itself."

      - alert: XlfsReplicationFailing
        expr: xlfs_replication_mrf_keys > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} keys keep failing from {{ $labels.instance }} to {{ $labels.peer }}."
          description: "`xlfs owed` gives each one's error."

      - alert: XlfsInboundOwed
        expr: xlfs_replication_inbound_owed_changes > 0 and xlfs_replication_inbound_silence_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} fell silent while it owed {{ $labels.instance }} up to {{ $value }} changes."
          description: "`xlfs owed --inbound` lists them. For a removed peer, `xlfs peer forget` ends this alert."

      - alert: XlfsBurst
        expr: xlfs_burst == 1
        labels: {severity: critical}
        annotations:
          summary: "Files on {{ $labels.instance }} were rewritten or deleted far faster than usual."
          description: "`xlfs status` names the last snapshot before it, and `xlfs diff` lists the files."

      - alert: XlfsSnapshotOverdue
        expr: xlfs_snapshot_overdue == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks a snapshot that its schedule calls for."
          description: "`xlfs status` gives the cause. A standby gets its snapshots from the primary."

      - alert: XlfsBackupOverdue
        expr: xlfs_backup_overdue == 1
        labels: {severity: warning}
        annotations:
          summary: "The backup {{ $labels.backup }} of {{ $labels.instance }} is overdue."
          description: "`xlfs backup list` shows how far it has got, and any error."

      - alert: XlfsConflicts
        expr: xlfs_conflicts > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} files on {{ $labels.instance }} were changed on two sites at once."
          description: "`xlfs conflicts` lists both sides."

      - alert: XlfsClockSkew
        expr: abs(xlfs_replication_clock_skew_seconds) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The clocks of {{ $labels.instance }} and {{ $labels.peer }} differ by {{ $value | humanizeDuration }}."
          description: "The earlier of two concurrent writes may win. Check NTP on both."

      - alert: XlfsTablesBehind
        expr: xlfs_tables_lag_seconds > scalar(xlfs:rpo_objective_seconds)
        labels: {severity: warning}
        annotations:
          summary: "A commit to {{ $labels.warehouse }} has waited {{ $value | humanizeDuration }} for its files on {{ $labels.instance }}."
          description: "`xlfs tables status` names the table and the files."

  - name: xlfs-site
    rules:
      - alert: XlfsSiteDown
        expr: up == 0 and on (job, instance) last_over_time(xlfs_site_info[7d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: "The daemon is down or cut off, or the token is no longer valid."

      - alert: XlfsNotWritable
        expr: minio_cluster_health_status == 0 and on (job, instance) xlfs_site_info
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has too few drives to write."
          description: "`xlfs status` names the drives and the reasons."

      - alert: XlfsDriveNotOnline
        expr: xlfs_drive_online == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Drive {{ $labels.drive }} of {{ $labels.instance }} is offline or still healing."
          description: "`xlfs status` gives the reason, and xlfs-runbooks(7) the steps to replace it."

      - alert: XlfsDriveFaults
        expr: xlfs_drive_faulty == 1
        labels: {severity: warning}
        annotations:
          summary: "Drive {{ $labels.drive }} of {{ $labels.instance }} has had bad checksums or I/O errors."
          description: "`xlfs status` gives the counts. Check the disk, and replace it if they grow."

      - alert: XlfsScrubOverdue
        expr: xlfs_scrub_overdue == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not verified all its data in time."
          description: "`xlfs status` gives the age of the last scrub, and what holds up the next."

      - alert: XlfsScrubMended
        expr: xlfs_scrub_healed_keys > 0 and xlfs_scrub_age_seconds < 86400
        labels: {severity: warning}
        annotations:
          summary: "The last scrub of {{ $labels.instance }} has mended {{ $value }} keys."
          description: "`xlfs status` names the drives that had the damage, and the log names the keys."

      - alert: XlfsVersionsLost
        expr: xlfs_heal_lost_versions > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} versions on {{ $labels.instance }} cannot be rebuilt."
          description: "`xlfs heal --deep` lists them. Bring drives back, or copy them from a peer."

      - alert: XlfsSpaceLow
        expr: >-
          minio_cluster_capacity_usable_free_bytes / minio_cluster_capacity_usable_total_bytes < 0.1
          and on (job, instance) xlfs_site_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its space left."
          description: "`xlfs status` shows what old versions hold, and `xlfs purge` frees it."

      - alert: XlfsSettleFailing
        expr: xlfs_settle_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store what was written to its mount."
          description: "The journal holds it, but no peer or S3 client gets it. `xlfs status` gives the error."
