// node follow-run.mjs "why is the fee charged twice?"
import { execFileSync } from "node:child_process";
import { connect } from "node:net";
import { createMessageConnection } from "vscode-jsonrpc/node";

/** @typedef {{seq: number, kind: string}} OkstraEvent */
/** @typedef {{summary: string, classification: string, evidence: {path?: string, line?: number}[]}} Finding */

const daemon = JSON.parse(execFileSync("okstra", ["daemon", "start", "--json"], { encoding: "utf8" }));
const socket = connect(daemon.socket);
const okstra = createMessageConnection(socket, socket);
okstra.listen();

// The workers get this environment. cmux's secrets are of no use to them.
const { CMUX_SOCKET_CAPABILITY, CMUX_SOCKET_PASSWORD, ...env } = process.env;
const params = { cwd: process.cwd(), env, request: process.argv[2], type: "error-analysis", detach: true };
/** @type {{run: string}} */
const { run } = await okstra.sendRequest("run", params);

await new Promise((resolve, reject) => {
  okstra.onClose(() => reject(new Error("the daemon has gone")));
  okstra.onNotification("events.event", (/** @type {OkstraEvent} */ event) => {
    console.log(event.seq, event.kind);
    if (event.kind === "run-closed" || event.kind === "run-waiting") resolve(event);
  });
  okstra.sendRequest("events.subscribe", { run }).catch(reject);
});

/** @type {{state: string, message: string | null}} */
const status = await okstra.sendRequest("status", { run });
if (status.state === "done") {
  /** @type {{findings: Finding[]}} */
  const report = await okstra.sendRequest("report", { run });
  for (const { evidence, classification, summary } of report.findings) {
    const cited = evidence.find((piece) => piece.line);
    console.log(cited ? `${cited.path}:${cited.line}` : "-", classification, summary);
  }
} else {
  console.log(status.state, status.message);
}
socket.destroy();
