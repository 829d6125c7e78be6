<?xml version="1.0" encoding="utf-8"?>
<testsuites name="adx-conformance: py (live) against execd (recorded)" time="34.500" tests="140" failures="0" errors="0" skipped="29">
  <testsuite name="run" tests="2" failures="0" errors="0" skipped="0">
    <properties>
      <property name="py (live)" value="version 0.1.0; py dialect, isolated with bubblewrap" />
      <property name="execd (recorded)" value="version a7ca2f51 (rebuilt); Measured on a local rebuild of the request handlers of openJiuwen-ai/agent-dx at a7ca2f51 (httpserver.rs and cmd.rs from nearby commits), not on an upstream binary; no gateway, no WebSockets." />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-02T16:45:12+00:00" />
      <property name="took" value="34.5 s" />
      <property name="adx-conformance" value="0.1.0" />
      <property name="command" value="adx-conformance run --seed 0" />
    </properties>
    <testcase name="verdict" classname="run">
      <system-out>PASS: No new findings. 4 of 4 known divergences observed.</system-out>
    </testcase>
    <testcase name="contract drift" classname="run">
      <system-out>None between the lock and this run's contract: the built-in lock.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="allowlist" tests="30" failures="0" errors="0" skipped="0">
    <properties>
      <property name="py (live)" value="version 0.1.0; py dialect, isolated with bubblewrap" />
      <property name="execd (recorded)" value="version a7ca2f51 (rebuilt); Measured on a local rebuild of the request handlers of openJiuwen-ai/agent-dx at a7ca2f51 (httpserver.rs and cmd.rs from nearby commits), not on an upstream binary; no gateway, no WebSockets." />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-02T16:45:12+00:00" />
      <property name="took" value="34.5 s" />
      <property name="adx-conformance" value="0.1.0" />
      <property name="command" value="adx-conformance run --seed 0" />
    </properties>
    <testcase name="failure-is-200" classname="allowlist">
      <system-out>observed on py (live)
A failed read, write, list or search is 200 with `error`, in that action's result shape. A search root that is not a directory gives an empty result, and any other failure is FILESYSTEM_ERROR. execd answers 400.</system-out>
    </testcase>
    <testcase name="env-replaces" classname="allowlist">
      <system-out>observed on py (live)
Exec's `envs` replace the environment's variables. execd merges them.</system-out>
    </testcase>
    <testcase name="search-skips-directories" classname="allowlist">
      <system-out>observed on py (live)
Directories are not search results, and so do not count towards `max_results`. In execd they are.</system-out>
    </testcase>
    <testcase name="unreadable-skipped" classname="allowlist">
      <system-out>observed on py (live)
List and search pass over a subdirectory that they cannot read. execd answers 400.</system-out>
    </testcase>
    <testcase name="limits-clamped" classname="allowlist">
      <system-out>observed on py (live)
A depth or a search limit that is out of range is clamped. The contract makes it invalid.</system-out>
    </testcase>
    <testcase name="command-required" classname="allowlist">
      <system-out>observed on py (live)
Exec with no command, or an empty one, is 400. execd runs nothing and reports exit 0.</system-out>
    </testcase>
    <testcase name="argv-command" classname="allowlist">
      <system-out>observed on py (live)
Exec's command may be an array, which is run without a shell. The contract allows only a string.</system-out>
    </testcase>
    <testcase name="append-write" classname="allowlist">
      <system-out>observed on py (live)
`file.write` takes `append`, which the contract does not have.</system-out>
    </testcase>
    <testcase name="create-extensions" classname="allowlist">
      <system-out>observed on py (live)
Create takes `idle_timeout` and `proto:port`, and passes on `rootfs` and `mounts` whatever they hold.</system-out>
    </testcase>
    <testcase name="create-refusals" classname="allowlist">
      <system-out>observed on py (live)
Create answers 400 with a hint to a top-level `user`, `extra_config.sandbox_type`, a string rootfs with mounts, an image with a rootfs, and a tunnel without an upstream. The contract allows them.</system-out>
    </testcase>
    <testcase name="lower-case-error-codes" classname="allowlist">
      <system-out>observed on py (live)
Management errors have codes such as `invalid` and `not_found`. Upstream's are INVALID_ARGUMENT and NOT_FOUND.</system-out>
    </testcase>
    <testcase name="execd-accepts-invalid" classname="allowlist">
      <system-out>observed on execd (recorded)
Only a search and a start's `command_id` check their input. Elsewhere an unknown field is ignored, a value of the wrong type counts as absent, and a number out of range is clamped.</system-out>
    </testcase>
    <testcase name="execd-extra-actions" classname="allowlist">
      <system-out>observed on execd (recorded)
Actions that are not in the contract work, such as `ping`, `exec` and the `cmd_*`, `fs_*` and `bash_*` families.</system-out>
    </testcase>
    <testcase name="execd-loses-bad-hex" classname="allowlist">
      <system-out>observed on execd (recorded)
A binary write drops the pairs that are not hex, and an odd last digit, and answers 200.</system-out>
    </testcase>
    <testcase name="execd-panics-on-timeouts" classname="allowlist">
      <system-out>observed on execd (recorded)
A huge timeout, or a negative wait, is a 500. After a start with one, every start, get and list is too.</system-out>
    </testcase>
    <testcase name="execd-panics-on-hex" classname="allowlist">
      <system-out>observed on execd (recorded)
A chunk whose hex is not ASCII can be a 500.</system-out>
    </testcase>
    <testcase name="execd-drops-connections" classname="allowlist">
      <system-out>observed on execd (recorded)
When an upload or a download meets a filesystem error, the connection closes with no answer.</system-out>
    </testcase>
    <testcase name="execd-expired-is-200" classname="allowlist">
      <system-out>observed on execd (recorded)
Get, poll and wait answer 200 for an expired command, outside the result schema. The contract says 410.</system-out>
    </testcase>
    <testcase name="execd-tar-content-type" classname="allowlist">
      <system-out>observed on execd (recorded)
A tar download is `application/x-tar`, which the contract does not declare.</system-out>
    </testcase>
    <testcase name="execd-empty-tar" classname="allowlist">
      <system-out>observed on execd (recorded)
A tar download of a directory that cannot be read is 200 with an empty body.</system-out>
    </testcase>
    <testcase name="execd-replays-by-id-alone" classname="allowlist">
      <system-out>observed on execd (recorded)
A request id that is used again for another request gets the first one's answer, and nothing runs.</system-out>
    </testcase>
    <testcase name="execd-refuses-whole-floats" classname="allowlist">
      <system-out>observed on execd (recorded)
An integer written as 20.0 is valid. A search refuses it, and other actions take it as absent.</system-out>
    </testcase>
    <testcase name="execd-refuses-chunked-invoke" classname="allowlist">
      <system-out>observed on execd (recorded)
An invoke whose body is chunked fails as bad JSON.</system-out>
    </testcase>
    <testcase name="execd-leaks-its-token" classname="allowlist">
      <system-out>observed on execd (recorded)
Commands inherit the variable that holds execd's token.</system-out>
    </testcase>
    <testcase name="permissions-null" classname="allowlist">
      <system-out>observed on py (live)
List and search entries have `permissions` null. The contract requires an octal string.</system-out>
    </testcase>
    <testcase name="no-exit-signal" classname="allowlist">
      <system-out>observed on py (live)
Exec has no `exit_signal`, and death by signal N is `exit_code` -N. execd gives -1 and the signal.</system-out>
    </testcase>
    <testcase name="no-408" classname="allowlist">
      <system-out>observed on py (live)
A search validates `timeout_ms` and does not enforce it. execd answers 408.</system-out>
    </testcase>
    <testcase name="max-entries-not-enforced" classname="allowlist">
      <system-out>observed on py (live)
A search validates `max_entries` and does not enforce it. execd answers 429.</system-out>
    </testcase>
    <testcase name="empty-request-id" classname="allowlist">
      <system-out>observed on py (live)
An empty request id is no id, as in execd. The contract wants at least one character in the header.</system-out>
    </testcase>
    <testcase name="client-create-fields" classname="allowlist">
      <system-out>observed on py (live)
Create accepts what the official client sends beyond the contract, and does not apply it.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="py (live)" tests="54" failures="0" errors="0" skipped="8">
    <properties>
      <property name="py (live)" value="version 0.1.0; py dialect, isolated with bubblewrap" />
      <property name="execd (recorded)" value="version a7ca2f51 (rebuilt); Measured on a local rebuild of the request handlers of openJiuwen-ai/agent-dx at a7ca2f51 (httpserver.rs and cmd.rs from nearby commits), not on an upstream binary; no gateway, no WebSockets." />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-02T16:45:12+00:00" />
      <property name="took" value="34.5 s" />
      <property name="adx-conformance" value="0.1.0" />
      <property name="command" value="adx-conformance run --seed 0" />
    </properties>
    <testcase name="file.list" classname="py (live)">
      <system-out>known, by design</system-out>
    </testcase>
    <testcase name="file.search" classname="py (live)">
      <system-out>known, by design</system-out>
    </testcase>
    <testcase name="process.exec" classname="py (live)">
      <system-out>known, by design</system-out>
    </testcase>
    <testcase name="commitUpload" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="downloadFile" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="entrypoint.poll" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.exists" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="file.mkdir" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="file.read" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="file.read_chunk" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="file.remove" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.rename" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.stat" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.write" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="file.write_chunk" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="getUploadStatus" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.capabilities" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.get" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="process.kill" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="process.list" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.poll" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="process.start" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="process.stdin" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.wait" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="runtimeHealth" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="shell.close" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="shell.create" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="shell.poll" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="shell.run" classname="py (live)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="uploadFile" classname="py (live)">
      <system-out>no finding</system-out>
    </testcase>
    <testcase name="createEnvironment" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="createSnapshot" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="deleteEnvironment" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="deleteSnapshot" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="getEnvironmentCapabilities" classname="py (live)">
      <system-out>not compared</system-out>
    </testcase>
    <testcase name="getSnapshot" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="listEnvironmentResources" classname="py (live)">
      <system-out>not compared</system-out>
    </testcase>
    <testcase name="listEnvironments" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="listSnapshots" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="openPty" classname="py (live)">
      <system-out>not compared</system-out>
    </testcase>
    <testcase name="pauseEnvironment" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="reloadEnvironment" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="resumeEnvironment" classname="py (live)">
      <system-out>by design</system-out>
    </testcase>
    <testcase name="watchCommands" classname="py (live)">
      <system-out>not compared</system-out>
    </testcase>
    <testcase name="invoke" classname="py (live)">
      <system-out>by design
the endpoint itself: its headers, and actions that are not in the contract</system-out>
    </testcase>
    <testcase name="routing" classname="py (live)">
      <system-out>not compared
methods and paths that are not in the contract</system-out>
    </testcase>
    <testcase name="createTenantKey" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
    <testcase name="listLegacySchedulerResources" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
    <testcase name="listLegacySchedulingQueue" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
    <testcase name="listTenantKeys" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
    <testcase name="pauseNodeScheduling" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
    <testcase name="resumeNodeScheduling" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
    <testcase name="revokeTenantKey" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
    <testcase name="updateEnvironmentNetworkPolicy" classname="py (live)">
      <skipped message="not implemented">not implemented
not in the full profile</skipped>
    </testcase>
  </testsuite>
  <testsuite name="execd (recorded)" tests="54" failures="0" errors="0" skipped="21">
    <properties>
      <property name="py (live)" value="version 0.1.0; py dialect, isolated with bubblewrap" />
      <property name="execd (recorded)" value="version a7ca2f51 (rebuilt); Measured on a local rebuild of the request handlers of openJiuwen-ai/agent-dx at a7ca2f51 (httpserver.rs and cmd.rs from nearby commits), not on an upstream binary; no gateway, no WebSockets." />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-02T16:45:12+00:00" />
      <property name="took" value="34.5 s" />
      <property name="adx-conformance" value="0.1.0" />
      <property name="command" value="adx-conformance run --seed 0" />
    </properties>
    <testcase name="file.list" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="file.search" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="process.exec" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="commitUpload" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="downloadFile" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="entrypoint.poll" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.exists" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="file.mkdir" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="file.read" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="file.read_chunk" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="file.remove" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.rename" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.stat" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="file.write" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="file.write_chunk" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="getUploadStatus" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.capabilities" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.get" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="process.kill" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="process.list" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.poll" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="process.start" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="process.stdin" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="process.wait" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="runtimeHealth" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="shell.close" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="shell.create" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="shell.poll" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="shell.run" classname="execd (recorded)">
      <system-out>agrees</system-out>
    </testcase>
    <testcase name="uploadFile" classname="execd (recorded)">
      <system-out>execd's fault</system-out>
    </testcase>
    <testcase name="createEnvironment" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="createSnapshot" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="deleteEnvironment" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="deleteSnapshot" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="getEnvironmentCapabilities" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="getSnapshot" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="listEnvironmentResources" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="listEnvironments" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="listSnapshots" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="openPty" classname="execd (recorded)">
      <system-out>not compared</system-out>
    </testcase>
    <testcase name="pauseEnvironment" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="reloadEnvironment" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="resumeEnvironment" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="watchCommands" classname="execd (recorded)">
      <skipped message="skipped">skipped</skipped>
    </testcase>
    <testcase name="invoke" classname="execd (recorded)">
      <system-out>execd's fault
the endpoint itself: its headers, and actions that are not in the contract</system-out>
    </testcase>
    <testcase name="routing" classname="execd (recorded)">
      <system-out>not compared
methods and paths that are not in the contract</system-out>
    </testcase>
    <testcase name="createTenantKey" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
    <testcase name="listLegacySchedulerResources" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
    <testcase name="listLegacySchedulingQueue" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
    <testcase name="listTenantKeys" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
    <testcase name="pauseNodeScheduling" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
    <testcase name="resumeNodeScheduling" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
    <testcase name="revokeTenantKey" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
    <testcase name="updateEnvironmentNetworkPolicy" classname="execd (recorded)">
      <skipped message="skipped">skipped
not in the full profile</skipped>
    </testcase>
  </testsuite>
</testsuites>
