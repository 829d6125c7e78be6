<?xml version="1.0" encoding="utf-8"?>
<testsuites name="adx-conformance: py (live) against execd (live)" time="34.900" tests="164" failures="0" errors="0" skipped="36">
  <testsuite name="run" tests="2" failures="0" errors="0" skipped="0">
    <properties>
      <property name="py (live)" value="version 0.2.0; py dialect, isolated with bubblewrap, ignoring the create fields that this machine cannot apply" />
      <property name="execd (live)" value="version unknown; bare execd, isolated with bubblewrap" />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-04T20:00:49+00:00" />
      <property name="took" value="34.9 s" />
      <property name="adx-conformance" value="0.2.0" />
      <property name="command" value="adx-conformance run --execd target/release/execd --seed 0" />
      <property name="reruns" value="0" />
    </properties>
    <testcase name="verdict" classname="run">
      <system-out>PASS: No new findings. 4 of 4 known divergences observed.</system-out>
    </testcase>
    <testcase name="contract drift" classname="run">
      <system-out>None between the base and this run's contract, which is the built-in lock.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="allowlist" tests="46" failures="0" errors="0" skipped="1">
    <properties>
      <property name="py (live)" value="version 0.2.0; py dialect, isolated with bubblewrap, ignoring the create fields that this machine cannot apply" />
      <property name="execd (live)" value="version unknown; bare execd, isolated with bubblewrap" />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-04T20:00:49+00:00" />
      <property name="took" value="34.9 s" />
      <property name="adx-conformance" value="0.2.0" />
      <property name="command" value="adx-conformance run --execd target/release/execd --seed 0" />
      <property name="reruns" value="0" />
    </properties>
    <testcase name="failure-is-200" classname="allowlist">
      <system-out>observed on py (live)
A failed read, write, list or search is 200 with `error`, in that action's result shape. A search root that is not a directory gives an empty result, and any other failure is FILESYSTEM_ERROR. execd answers 400. So a 400 is only ever an invalid request, and has nothing but `error`.</system-out>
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
    <testcase name="execd-ignores-unknown-fields" classname="allowlist">
      <system-out>observed on execd (live)
A field that the contract does not have is passed over.</system-out>
    </testcase>
    <testcase name="execd-ignores-wrong-types" classname="allowlist">
      <system-out>observed on execd (live)
A value of the wrong type counts as absent, and one that is absent as empty. Only a search and a start's `command_id` are checked.</system-out>
    </testcase>
    <testcase name="execd-clamps-or-ignores-bounds" classname="allowlist">
      <system-out>observed on execd (live)
A number out of range is clamped or passed over, and an empty path, session or command id is used as it is.</system-out>
    </testcase>
    <testcase name="execd-ignores-bad-parameters" classname="allowlist">
      <system-out>observed on execd (live)
An offset or size that is no natural number, and a header that the contract forbids, are passed over. An empty upload id is an id.</system-out>
    </testcase>
    <testcase name="execd-looks-up-what-is-invalid" classname="allowlist">
      <system-out>observed on execd (live)
An invalid request about a command or an upload is not refused for that, but for what it then fails to find.</system-out>
    </testcase>
    <testcase name="execd-extra-actions" classname="allowlist">
      <system-out>observed on execd (live)
Actions that are not in the contract work, such as `ping`, `exec` and the `cmd_*`, `fs_*` and `bash_*` families.</system-out>
    </testcase>
    <testcase name="execd-loses-bad-hex" classname="allowlist">
      <system-out>observed on execd (live)
A binary write drops the pairs that are not hex, and an odd last digit, and answers 200. A chunk takes `+1` for 01.</system-out>
    </testcase>
    <testcase name="execd-panics-on-timeouts" classname="allowlist">
      <system-out>observed on execd (live)
A huge timeout, or a negative wait, is a 500. After a start with one, every start, get and list is too, and after a wait, every list.</system-out>
    </testcase>
    <testcase name="execd-huge-timeout-never-ends" classname="allowlist">
      <system-out>observed on execd (live)
A command that is started with a timeout of 1e19 is never seen to end.</system-out>
    </testcase>
    <testcase name="execd-panics-on-hex" classname="allowlist">
      <system-out>observed on execd (live)
A chunk whose hex is not ASCII can be a 500.</system-out>
    </testcase>
    <testcase name="execd-drops-connections" classname="allowlist">
      <system-out>observed on execd (live)
When an upload or a download meets a filesystem error, the connection closes with no answer.</system-out>
    </testcase>
    <testcase name="execd-drops-long-archives" classname="allowlist">
      <system-out>observed on execd (live)
If tar stops reading early, as it does for a padded or compressed archive, the connection closes with no answer.</system-out>
    </testcase>
    <testcase name="execd-expired-is-200" classname="allowlist">
      <system-out>observed on execd (live)
Get, poll and wait answer 200 for an expired command, outside the result schema. The contract says 410.</system-out>
    </testcase>
    <testcase name="execd-tar-content-type" classname="allowlist">
      <system-out>observed on execd (live)
A tar download is `application/x-tar`, which the contract does not declare.</system-out>
    </testcase>
    <testcase name="execd-empty-tar" classname="allowlist">
      <system-out>observed on execd (live)
A tar download of a directory that cannot be read is 200 with an empty body.</system-out>
    </testcase>
    <testcase name="execd-tar-omits-unreadable" classname="allowlist">
      <system-out>observed on execd (live)
A tar download leaves out a file that it cannot read, and does not say so.</system-out>
    </testcase>
    <testcase name="execd-replays-by-id-alone" classname="allowlist">
      <system-out>observed on execd (live)
A request id that is used again for another request gets the first one's answer, and nothing runs.</system-out>
    </testcase>
    <testcase name="execd-refuses-whole-floats" classname="allowlist">
      <system-out>observed on execd (live)
An integer written as 20.0 is valid. A search refuses it, and a list or a chunk's read takes it as absent.</system-out>
    </testcase>
    <testcase name="execd-float-offset-loses-data" classname="allowlist">
      <system-out>observed on execd (live)
A chunk whose offset is written as 9.0 is taken to be at 0, so the file is emptied first.</system-out>
    </testcase>
    <testcase name="execd-refuses-chunked-invoke" classname="allowlist">
      <system-out>observed on execd (live)
An invoke whose body is chunked fails as bad JSON.</system-out>
    </testcase>
    <testcase name="execd-leaks-its-token" classname="allowlist">
      <system-out>observed on execd (live)
Commands inherit the variable that holds execd's token.</system-out>
    </testcase>
    <testcase name="execd-ends-before-it-starts" classname="allowlist">
      <skipped message="skipped on execd (live)">skipped on execd (live)
it shows only now and then
A quick command can be reported as finished before it started, since its start is noted last.</skipped>
    </testcase>
    <testcase name="execd-unread-input-hangs-commands" classname="allowlist">
      <system-out>observed on execd (live)
While more input than a pipe holds waits for one command, no request about any command is answered.</system-out>
    </testcase>
    <testcase name="execd-long-command-hangs-shells" classname="allowlist">
      <system-out>observed on execd (live)
While a long command waits to be typed into one shell, no request about any shell is answered.</system-out>
    </testcase>
    <testcase name="execd-wait-overruns" classname="allowlist">
      <system-out>observed on execd (live)
A wait outlasts its timeout while a child of the ended command holds the pipes.</system-out>
    </testcase>
    <testcase name="execd-mixes-concurrent-chunks" classname="allowlist">
      <system-out>observed on execd (live)
Two chunks that are sent at one offset at the same time are both appended.</system-out>
    </testcase>
    <testcase name="execd-splits-characters" classname="allowlist">
      <system-out>observed on execd (live)
A shell's output is decoded piece by piece, so a character that spans two pieces becomes U+FFFD.</system-out>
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
    <testcase name="removes-read-only-directories" classname="allowlist">
      <system-out>observed on py (live)
`file.remove` removes a tree that holds a read-only directory, as Go's module cache does. execd answers 400.</system-out>
    </testcase>
    <testcase name="entrypoint-overrides" classname="allowlist">
      <system-out>observed on py (live)
Create applies `process`, which upstream's contract gained after the version that is locked.</system-out>
    </testcase>
  </testsuite>
  <testsuite name="py (live)" tests="54" failures="0" errors="0" skipped="7">
    <properties>
      <property name="py (live)" value="version 0.2.0; py dialect, isolated with bubblewrap, ignoring the create fields that this machine cannot apply" />
      <property name="execd (live)" value="version unknown; bare execd, isolated with bubblewrap" />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-04T20:00:49+00:00" />
      <property name="took" value="34.9 s" />
      <property name="adx-conformance" value="0.2.0" />
      <property name="command" value="adx-conformance run --execd target/release/execd --seed 0" />
      <property name="reruns" value="0" />
      <property name="score" value="26 of 45 operations clean" />
      <property name="steps passed" value="8237" />
      <property name="steps known" value="2643" />
      <property name="steps failed" value="0" />
      <property name="steps flaky" value="0" />
      <property name="steps unchecked" value="56" />
      <property name="steps skipped" value="90" />
    </properties>
    <testcase name="file.list" classname="py (live)">
      <system-out>known, by design
steps: 231 known, 84 passed</system-out>
    </testcase>
    <testcase name="file.search" classname="py (live)">
      <system-out>known, by design
steps: 203 known, 8 skipped, 194 passed</system-out>
    </testcase>
    <testcase name="process.exec" classname="py (live)">
      <system-out>known, by design
steps: 311 known, 269 passed, 6 unchecked, 25 skipped</system-out>
    </testcase>
    <testcase name="commitUpload" classname="py (live)">
      <system-out>no finding
steps: 252 passed, 1 unchecked</system-out>
    </testcase>
    <testcase name="downloadFile" classname="py (live)">
      <system-out>no finding
steps: 151 passed, 1 skipped, 5 unchecked</system-out>
    </testcase>
    <testcase name="entrypoint.poll" classname="py (live)">
      <system-out>no finding
steps: 97 passed, 2 known</system-out>
    </testcase>
    <testcase name="file.exists" classname="py (live)">
      <system-out>no finding
steps: 385 passed, 1 skipped, 1 unchecked, 2 known</system-out>
    </testcase>
    <testcase name="file.mkdir" classname="py (live)">
      <system-out>no finding
steps: 120 passed, 2 known</system-out>
    </testcase>
    <testcase name="file.read" classname="py (live)">
      <system-out>by design
steps: 788 passed, 219 known, 20 unchecked</system-out>
    </testcase>
    <testcase name="file.read_chunk" classname="py (live)">
      <system-out>no finding
steps: 159 passed, 2 known</system-out>
    </testcase>
    <testcase name="file.remove" classname="py (live)">
      <system-out>by design
steps: 118 passed, 3 known</system-out>
    </testcase>
    <testcase name="file.rename" classname="py (live)">
      <system-out>no finding
steps: 128 passed, 3 skipped</system-out>
    </testcase>
    <testcase name="file.stat" classname="py (live)">
      <system-out>no finding
steps: 129 passed, 2 known</system-out>
    </testcase>
    <testcase name="file.write" classname="py (live)">
      <system-out>by design
steps: 24 known, 218 passed, 3 skipped</system-out>
    </testcase>
    <testcase name="file.write_chunk" classname="py (live)">
      <system-out>no finding
steps: 151 passed, 1 skipped, 2 known</system-out>
    </testcase>
    <testcase name="getUploadStatus" classname="py (live)">
      <system-out>no finding
steps: 71 passed</system-out>
    </testcase>
    <testcase name="openPty" classname="py (live)">
      <system-out>agrees
steps: 30 passed, 2 skipped</system-out>
    </testcase>
    <testcase name="process.capabilities" classname="py (live)">
      <system-out>no finding
steps: 80 passed, 2 known</system-out>
    </testcase>
    <testcase name="process.get" classname="py (live)">
      <system-out>no finding
steps: 173 passed, 3 unchecked, 2 known</system-out>
    </testcase>
    <testcase name="process.kill" classname="py (live)">
      <system-out>no finding
steps: 220 passed, 2 known</system-out>
    </testcase>
    <testcase name="process.list" classname="py (live)">
      <system-out>no finding
steps: 93 passed, 1 unchecked, 2 known</system-out>
    </testcase>
    <testcase name="process.poll" classname="py (live)">
      <system-out>no finding
steps: 134 passed, 1 unchecked, 2 known</system-out>
    </testcase>
    <testcase name="process.start" classname="py (live)">
      <system-out>no finding
steps: 685 passed, 1 skipped, 4 unchecked, 2 known</system-out>
    </testcase>
    <testcase name="process.stdin" classname="py (live)">
      <system-out>no finding
steps: 301 passed, 2 known</system-out>
    </testcase>
    <testcase name="process.wait" classname="py (live)">
      <system-out>no finding
steps: 475 passed, 4 unchecked, 1 skipped, 2 known</system-out>
    </testcase>
    <testcase name="runtimeHealth" classname="py (live)">
      <system-out>no finding
steps: 72 passed, 1 skipped</system-out>
    </testcase>
    <testcase name="shell.close" classname="py (live)">
      <system-out>no finding
steps: 111 passed, 2 known</system-out>
    </testcase>
    <testcase name="shell.create" classname="py (live)">
      <system-out>no finding
steps: 459 passed, 2 known</system-out>
    </testcase>
    <testcase name="shell.poll" classname="py (live)">
      <system-out>no finding
steps: 246 passed, 2 known</system-out>
    </testcase>
    <testcase name="shell.run" classname="py (live)">
      <system-out>no finding
steps: 167 passed, 2 known</system-out>
    </testcase>
    <testcase name="uploadFile" classname="py (live)">
      <system-out>no finding
steps: 372 passed, 4 skipped, 5 unchecked</system-out>
    </testcase>
    <testcase name="watchCommands" classname="py (live)">
      <system-out>agrees
steps: 17 passed</system-out>
    </testcase>
    <testcase name="invoke" classname="py (live)">
      <system-out>by design
the endpoint itself: its headers, and actions that are not in the contract
steps: 569 passed, 1 skipped</system-out>
    </testcase>
    <testcase name="routing" classname="py (live)">
      <system-out>no finding
methods and paths that are not in the contract
steps: 110 passed, 25 skipped</system-out>
    </testcase>
    <testcase name="createEnvironment" classname="py (live)">
      <system-out>by design, not compared
steps: 168 passed, 1,091 known, 9 skipped</system-out>
    </testcase>
    <testcase name="createSnapshot" classname="py (live)">
      <system-out>by design, not compared
steps: 58 passed, 43 known</system-out>
    </testcase>
    <testcase name="deleteEnvironment" classname="py (live)">
      <system-out>by design, not compared
steps: 77 passed, 22 known, 4 skipped</system-out>
    </testcase>
    <testcase name="deleteSnapshot" classname="py (live)">
      <system-out>by design, not compared
steps: 18 known, 14 passed</system-out>
    </testcase>
    <testcase name="getEnvironmentCapabilities" classname="py (live)">
      <system-out>by design, not compared
steps: 5 passed, 2 known</system-out>
    </testcase>
    <testcase name="getSnapshot" classname="py (live)">
      <system-out>by design, not compared
steps: 2 known, 4 passed</system-out>
    </testcase>
    <testcase name="listEnvironmentResources" classname="py (live)">
      <system-out>by design, not compared
steps: 4 passed, 2 known</system-out>
    </testcase>
    <testcase name="listEnvironments" classname="py (live)">
      <system-out>by design, not compared
steps: 79 passed, 36 known</system-out>
    </testcase>
    <testcase name="listLegacySchedulingQueue" classname="py (live)">
      <skipped message="by design, not implemented">by design, not implemented
it is for administrators, and acts beyond what the run made
steps: 1 known</skipped>
    </testcase>
    <testcase name="listSnapshots" classname="py (live)">
      <system-out>by design, not compared
steps: 49 passed, 23 known</system-out>
    </testcase>
    <testcase name="listTenantKeys" classname="py (live)">
      <skipped message="by design, not implemented">by design, not implemented
it is for administrators, and acts beyond what the run made
steps: 1 known</skipped>
    </testcase>
    <testcase name="pauseEnvironment" classname="py (live)">
      <system-out>by design, not compared
steps: 63 passed, 66 known, 3 unchecked</system-out>
    </testcase>
    <testcase name="reloadEnvironment" classname="py (live)">
      <system-out>by design, not compared
steps: 24 known, 23 passed</system-out>
    </testcase>
    <testcase name="resumeEnvironment" classname="py (live)">
      <system-out>by design, not compared
steps: 24 known, 44 passed, 2 unchecked</system-out>
    </testcase>
    <testcase name="updateEnvironmentNetworkPolicy" classname="py (live)">
      <system-out>by design, not compared
steps: 21 passed, 261 known</system-out>
    </testcase>
    <testcase name="createTenantKey" classname="py (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="listLegacySchedulerResources" classname="py (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="pauseNodeScheduling" classname="py (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="resumeNodeScheduling" classname="py (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="revokeTenantKey" classname="py (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
  </testsuite>
  <testsuite name="execd (live)" tests="54" failures="0" errors="0" skipped="20">
    <properties>
      <property name="py (live)" value="version 0.2.0; py dialect, isolated with bubblewrap, ignoring the create fields that this machine cannot apply" />
      <property name="execd (live)" value="version unknown; bare execd, isolated with bubblewrap" />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-04T20:00:49+00:00" />
      <property name="took" value="34.9 s" />
      <property name="adx-conformance" value="0.2.0" />
      <property name="command" value="adx-conformance run --execd target/release/execd --seed 0" />
      <property name="reruns" value="0" />
      <property name="score" value="2 of 32 operations clean" />
      <property name="steps passed" value="6045" />
      <property name="steps known" value="1389" />
      <property name="steps failed" value="0" />
      <property name="steps flaky" value="0" />
      <property name="steps unchecked" value="0" />
      <property name="steps skipped" value="20" />
    </properties>
    <testcase name="file.list" classname="execd (live)">
      <system-out>execd's fault
steps: 212 passed, 52 known</system-out>
    </testcase>
    <testcase name="file.search" classname="execd (live)">
      <system-out>execd's fault
steps: 42 known, 326 passed</system-out>
    </testcase>
    <testcase name="process.exec" classname="execd (live)">
      <system-out>execd's fault
steps: 323 passed, 100 known, 1 skipped</system-out>
    </testcase>
    <testcase name="commitUpload" classname="execd (live)">
      <system-out>execd's fault
steps: 229 passed, 2 skipped, 17 known</system-out>
    </testcase>
    <testcase name="downloadFile" classname="execd (live)">
      <system-out>execd's fault
steps: 65 known, 68 passed, 2 skipped</system-out>
    </testcase>
    <testcase name="entrypoint.poll" classname="execd (live)">
      <system-out>execd's fault
steps: 51 passed, 38 known</system-out>
    </testcase>
    <testcase name="file.exists" classname="execd (live)">
      <system-out>execd's fault
steps: 305 passed, 49 known</system-out>
    </testcase>
    <testcase name="file.mkdir" classname="execd (live)">
      <system-out>execd's fault
steps: 76 passed, 36 known</system-out>
    </testcase>
    <testcase name="file.read" classname="execd (live)">
      <system-out>execd's fault
steps: 899 passed, 41 known</system-out>
    </testcase>
    <testcase name="file.read_chunk" classname="execd (live)">
      <system-out>execd's fault
steps: 50 known, 100 passed</system-out>
    </testcase>
    <testcase name="file.remove" classname="execd (live)">
      <system-out>execd's fault
steps: 99 passed, 12 known</system-out>
    </testcase>
    <testcase name="file.rename" classname="execd (live)">
      <system-out>execd's fault
steps: 108 passed, 11 known</system-out>
    </testcase>
    <testcase name="file.stat" classname="execd (live)">
      <system-out>execd's fault
steps: 96 passed, 24 known</system-out>
    </testcase>
    <testcase name="file.write" classname="execd (live)">
      <system-out>execd's fault
steps: 125 passed, 60 known</system-out>
    </testcase>
    <testcase name="file.write_chunk" classname="execd (live)">
      <system-out>execd's fault
steps: 50 known, 88 passed</system-out>
    </testcase>
    <testcase name="getUploadStatus" classname="execd (live)">
      <system-out>execd's fault
steps: 14 known, 2 skipped, 54 passed</system-out>
    </testcase>
    <testcase name="openPty" classname="execd (live)">
      <system-out>agrees
steps: 12 passed</system-out>
    </testcase>
    <testcase name="process.capabilities" classname="execd (live)">
      <system-out>execd's fault
steps: 48 passed, 34 known</system-out>
    </testcase>
    <testcase name="process.get" classname="execd (live)">
      <system-out>execd's fault
steps: 104 passed, 60 known</system-out>
    </testcase>
    <testcase name="process.kill" classname="execd (live)">
      <system-out>execd's fault
steps: 150 passed, 66 known</system-out>
    </testcase>
    <testcase name="process.list" classname="execd (live)">
      <system-out>execd's fault
steps: 53 passed, 37 known</system-out>
    </testcase>
    <testcase name="process.poll" classname="execd (live)">
      <system-out>execd's fault
steps: 67 passed, 65 known</system-out>
    </testcase>
    <testcase name="process.start" classname="execd (live)">
      <system-out>execd's fault
steps: 509 passed, 5 skipped, 72 known</system-out>
    </testcase>
    <testcase name="process.stdin" classname="execd (live)">
      <system-out>execd's fault
steps: 235 passed, 58 known</system-out>
    </testcase>
    <testcase name="process.wait" classname="execd (live)">
      <system-out>execd's fault
steps: 359 passed, 68 known</system-out>
    </testcase>
    <testcase name="runtimeHealth" classname="execd (live)">
      <system-out>execd's fault
steps: 2 skipped, 38 passed, 18 known</system-out>
    </testcase>
    <testcase name="shell.close" classname="execd (live)">
      <system-out>execd's fault
steps: 64 passed, 45 known</system-out>
    </testcase>
    <testcase name="shell.create" classname="execd (live)">
      <system-out>execd's fault
steps: 152 passed, 35 known</system-out>
    </testcase>
    <testcase name="shell.poll" classname="execd (live)">
      <system-out>execd's fault
steps: 182 passed, 39 known</system-out>
    </testcase>
    <testcase name="shell.run" classname="execd (live)">
      <system-out>execd's fault
steps: 98 passed, 41 known</system-out>
    </testcase>
    <testcase name="uploadFile" classname="execd (live)">
      <system-out>execd's fault
steps: 281 passed, 43 known, 4 skipped</system-out>
    </testcase>
    <testcase name="watchCommands" classname="execd (live)">
      <system-out>agrees
steps: 1 skipped, 5 passed</system-out>
    </testcase>
    <testcase name="invoke" classname="execd (live)">
      <system-out>execd's fault
the endpoint itself: its headers, and actions that are not in the contract
steps: 47 known, 513 passed</system-out>
    </testcase>
    <testcase name="routing" classname="execd (live)">
      <system-out>agrees
methods and paths that are not in the contract
steps: 16 passed, 1 skipped</system-out>
    </testcase>
    <testcase name="createEnvironment" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="createSnapshot" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="deleteEnvironment" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="deleteSnapshot" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="getEnvironmentCapabilities" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="getSnapshot" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="listEnvironmentResources" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="listEnvironments" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="listLegacySchedulingQueue" classname="execd (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="listSnapshots" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="listTenantKeys" classname="execd (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="pauseEnvironment" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="reloadEnvironment" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="resumeEnvironment" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="updateEnvironmentNetworkPolicy" classname="execd (live)">
      <skipped message="not implemented">not implemented
it has no management plane</skipped>
    </testcase>
    <testcase name="createTenantKey" classname="execd (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="listLegacySchedulerResources" classname="execd (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="pauseNodeScheduling" classname="execd (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="resumeNodeScheduling" classname="execd (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
    <testcase name="revokeTenantKey" classname="execd (live)">
      <skipped message="not implemented">not implemented
it is for administrators, and acts beyond what the run made</skipped>
    </testcase>
  </testsuite>
  <testsuite name="not tested" tests="8" failures="0" errors="0" skipped="8">
    <properties>
      <property name="py (live)" value="version 0.2.0; py dialect, isolated with bubblewrap, ignoring the create fields that this machine cannot apply" />
      <property name="execd (live)" value="version unknown; bare execd, isolated with bubblewrap" />
      <property name="contract" value="the built-in lock" />
      <property name="commit" value="a7ca2f51f14631e474a2d58453820979aedd55a2" />
      <property name="digest" value="sha256:a5a2932785ff51aaa2a3c9b8afa6976fabcca9be06882afcdf402721ca135f58" />
      <property name="profile" value="full" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-04T20:00:49+00:00" />
      <property name="took" value="34.9 s" />
      <property name="adx-conformance" value="0.2.0" />
      <property name="command" value="adx-conformance run --execd target/release/execd --seed 0" />
      <property name="reruns" value="0" />
    </properties>
    <testcase name="skipped: it is about the execd dialect" classname="not tested">
      <skipped message="56 steps skipped on py">56 steps skipped on py
bounds/a-refusal-of-a-search-names-the-range
creates/a-body-has-a-size
files/the-root-of-a-search-has-at-most-4096-bytes
guest/files-cross-a-mount
limits/a-search-looks-at-100000-entries
network/a-caller-who-has-said-all-still-hears-the-answer
network/the-client-serves-the-tunnel
records/the-lowest-signal-is-no-exit-code
tunnel/a-request-reaches-the-client-and-its-answer-comes-back
tunnel/bodies-stream-against-credits-and-websockets-pass</skipped>
    </testcase>
    <testcase name="skipped: it is about bare execd's routing, auth or gateway headers" classname="not tested">
      <skipped message="34 steps skipped on py">34 steps skipped on py
auth/absent
auth/bearer
auth/before-parsing
auth/before-routing
auth/download
auth/empty
auth/name-case
auth/upload
auth/value-case
auth/wrong
healthz/POST
healthz/POST-no-token
healthz/no-token
invoke/processing-timeout-header
invoke/trace-header
replay/unauthorized-not-kept
route/download-POST
route/encoded
route/gateway-prefix
route/invoke-DELETE
route/invoke-GET
route/invoke-HEAD
route/invoke-OPTIONS
route/invoke-PATCH
route/invoke-PUT
route/pty-without-upgrade
route/root
route/trailing-slash
route/unknown
route/upload-GET
route/upload-PUT
route/uppercase</skipped>
    </testcase>
    <testcase name="unchecked: an earlier step left it in another state than execd" classname="not tested">
      <skipped message="30 steps unchecked on py">30 steps unchecked on py
alias/bash_family
file.write/append-ignored
file.write/binary-null
file.write/binary-number
file.write/binary-string
file.write/data-absent
file.write/data-array
file.write/data-bool
file.write/data-null
file.write/data-number
file.write/hex-0x-prefix
file.write/hex-base64
file.write/hex-minus-sign
file.write/hex-non-ascii
file.write/hex-odd-length
file.write/hex-one-digit
file.write/hex-plus-sign
file.write/hex-spaces
file.write/hex-trailing-newline
file.write_chunk/hex-plus
file.write_chunk/offset-negative
process.start/timeout-1e300
process.start/timeout-negative
process.start/working_dir-ignored
prose/an-upload-shows-only-once-it-is-committed
replay/different-action</skipped>
    </testcase>
    <testcase name="unchecked: execd breaks the contract here" classname="not tested">
      <skipped message="19 steps unchecked on py">19 steps unchecked on py
download/denied
download/parent-denied
download/parent-is-file
download/symlink-loop
download/tar-denied
execd/a-wait-ends-on-time-while-a-child-holds-the-pipes
process.exec/timeout-1e19
process.exec/timeout-1e300
process.get/expired
process.start/evicts-finished
process.start/timeout-1e300
replay/unknown-action-kept
upload/commit-onto-directory
upload/denied
upload/onto-directory
upload/parent-is-file
upload/tar-onto-file</skipped>
    </testcase>
    <testcase name="skipped: it is about what a gateway adds to bare execd" classname="not tested">
      <skipped message="19 steps skipped on execd">19 steps skipped on execd
apart/starts-at-once-with-one-id-run-once
prose/a-token-guards-commit
prose/a-token-guards-download
prose/a-token-guards-health
prose/a-token-guards-upload
prose/a-token-guards-upload-status
sockets/a-gateway-says-ready-and-names-the-environment</skipped>
    </testcase>
    <testcase name="unchecked: an earlier step left the server in a state that the model does not know" classname="not tested">
      <skipped message="6 steps unchecked on py">6 steps unchecked on py
generated/resumeEnvironment/valid-0.0-0
generated/sequence/0.0-7</skipped>
    </testcase>
    <testcase name="unchecked: the model cannot tell: the contract does not say what this does to a paused environment" classname="not tested">
      <skipped message="1 step unchecked on py">1 step unchecked on py
generated/resumeEnvironment/valid-0.0-0</skipped>
    </testcase>
    <testcase name="skipped: it gets a body in answer to HEAD, which no HTTP client can read" classname="not tested">
      <skipped message="1 step skipped on execd">1 step skipped on execd
route/invoke-HEAD</skipped>
    </testcase>
  </testsuite>
</testsuites>
