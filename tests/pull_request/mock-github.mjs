// A mock of the GitHub Enterprise host `github.test`, with the repository acme/shop and its pull request 7.
//
//   node mock-github.mjs TOOLS FOLDER
//
// It is reached as an HTTPS proxy on loopback, whose port it writes to FOLDER/port. FOLDER/acme/shop.git is the
// repository. FOLDER/state.json is read for each request and written after it, so a test can inspect and change it.
// REST requests are checked against GitHub's OpenAPI description, and GraphQL is executed on GitHub's schema.

import { execFileSync } from "node:child_process";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createRequire } from "node:module";
import { buffer } from "node:stream/consumers";

const [tools, folder] = process.argv.slice(2);
const require = createRequire(`${tools}/`);
const { buildSchema, graphqlSync } = require("graphql");
const ajv = new (require("ajv"))({ strict: false });
const openapi = require("./openapi.json");
const definitions = readFileSync(`${tools}/node_modules/@octokit/graphql-schema/schema.graphql`, "utf8");
const schema = buildSchema(definitions, { assumeValid: true });

const SITE = "https://github.test";
const PULL = `${SITE}/acme/shop/pull/7`;
// Far fewer than are asked for, so that every list is paged.
const PAGE_SIZE = 2;
const MAX_BODY = 65536;

class Refusal extends Error {
  constructor(status, message, errors) {
    super(message);
    this.reply = { status, body: { message, errors } };
  }
}

const unprocessable = (why) => new Refusal(422, "Unprocessable Entity", [why]);

function git(...args) {
  return execFileSync("git", ["-C", `${folder}/acme/shop.git`, ...args], { encoding: "utf8" });
}

const head = () => git("rev-parse", "refs/pull/7/head").trim();

function changedFiles(commit) {
  const range = `main...${commit}`;
  const names = git("diff", "--name-only", "-z", range).split("\0").filter(Boolean);
  return names.map((filename) => {
    const diff = git("diff", range, "--", filename);
    return { filename, patch: diff.includes("\n@@") ? diff.slice(diff.indexOf("\n@@") + 1, -1) : undefined };
  });
}

// Which hunk of the patch shows this line, or -1.
function hunkOf(patch, side, line) {
  return [...patch.matchAll(/^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/gm)].findIndex((header) => {
    const [start, count = 1] = side === "LEFT" ? header.slice(1, 3) : header.slice(3, 5);
    return line >= +start && line < +start + +count;
  });
}

function checkBody(body) {
  if (!body) throw unprocessable("Body can't be blank");
  if ([...body].length > MAX_BODY) throw unprocessable(`Body is too long (maximum is ${MAX_BODY} characters)`);
}

function checkComment(files, { path, body, line, side, start_line: start, start_side: startSide }) {
  checkBody(body);
  const patch = files.find((file) => file.filename === path)?.patch;
  if (!patch) throw unprocessable("Path could not be resolved");
  const hunk = hunkOf(patch, side, line);
  if (hunk < 0) throw unprocessable("Line could not be resolved");
  if (start !== undefined && !(start < line && startSide && hunkOf(patch, startSide, start) === hunk)) {
    throw unprocessable("Start line must precede the end line, and be part of the same hunk");
  }
}

// By operation id.
const rest = {
  "pulls/get": ({ state }) => ({
    body: {
      ...openapi.components.examples["pull-request"].value,
      html_url: PULL,
      number: 7,
      title: state.title,
      body: state.description,
      head: { ref: state.branch, sha: head(), repo: null },
      base: { ref: "main", sha: git("rev-parse", "main").trim(), repo: { clone_url: `${SITE}/acme/shop.git` } },
    },
  }),
  "pulls/list-files": ({ url }) => {
    const [files, page] = [changedFiles(head()), +(url.searchParams.get("page") ?? 1)];
    url.searchParams.set("page", page + 1);
    const headers = page * PAGE_SIZE < files.length ? { link: `<${url}>; rel="next"` } : {};
    return { headers, body: files.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE) };
  },
  "pulls/create-review": ({ state, viewer, body: { commit_id: commit, event, body, comments = [] } }) => {
    if (state.permissions[viewer] !== "write") throw new Refusal(403, "Resource not accessible by integration");
    if (event !== "COMMENT") throw unprocessable("Can not approve or request changes on your own pull request");
    checkBody(body);
    const files = changedFiles(commit);
    comments.forEach((comment) => checkComment(files, comment));
    const written = { author: viewer, createdAt: new Date().toISOString() };
    for (const { body, ...place } of comments) {
      state.threads.push({ ...place, isResolved: false, comments: [{ ...written, body }] });
    }
    return { body: { id: state.reviews.push({ ...written, body }) } };
  },
  "pulls/update-review": ({ state, viewer, path, body: { body } }) => {
    const review = state.reviews[path.review_id - 1];
    if (review?.author !== viewer) throw new Refusal(404, "Not Found");
    checkBody(body);
    Object.assign(review, { body, editor: viewer });
    return { body: { id: +path.review_id } };
  },
  "repos/get-collaborator-permission-level": ({ state, path: { username } }) => {
    if (!state.permissions[username]) throw new Refusal(404, `${username} is not a user`);
    return { body: { permission: state.permissions[username] } };
  },
};

// The description allows any other property, which would let a misspelt one pass.
function closed(part) {
  if (part.items) return { ...part, items: closed(part.items) };
  if (!part.properties) return part;
  const properties = Object.entries(part.properties).map(([name, each]) => [name, closed(each)]);
  return { ...part, properties: Object.fromEntries(properties), additionalProperties: false };
}

function answerRest(request) {
  const { method, url, body, state } = request;
  const invalid = (why) => {
    state.invalid.push(`${method} ${url.pathname}: ${why}`);
    return new Refusal(400, why);
  };
  for (const [template, methods] of Object.entries(openapi.paths)) {
    const operation = methods[method.toLowerCase()];
    if (!rest[operation?.operationId]) continue;
    const pattern = template.replaceAll(/{(\w+)}/g, "(?<$1>[^/]+)");
    const path = url.pathname.match(`^/api/v3${pattern}$`)?.groups;
    if (!path) continue;

    const resolved = (each) => (each.$ref ? openapi.components.parameters[each.$ref.split("/").pop()] : each);
    const parameters = operation.parameters.map(resolved);
    for (const [name, value] of [...Object.entries(path), ...url.searchParams]) {
      const type = parameters.find((each) => each.name === name)?.schema.type;
      if (!type || (type === "integer" && !/^\d+$/.test(value))) throw invalid(`the parameter ${name}=${value}`);
    }
    const described = operation.requestBody?.content["application/json"].schema;
    if (!ajv.validate(described ? closed(described) : { type: "null" }, body)) throw invalid(ajv.errorsText());
    if (`${path.owner}/${path.repo}` !== "acme/shop" || (path.pull_number ?? "7") !== "7") {
      throw new Refusal(404, "Not Found");
    }
    return rest[operation.operationId]({ ...request, path });
  }
  throw invalid("no such operation");
}

function connection(items) {
  return ({ first, last, after }) => {
    if (!((first ?? last) <= 100)) throw new Error("You must provide a `first` or `last` value of at most 100");
    if (last) return { nodes: items.slice(-last) };
    const start = +(after ?? 0);
    const end = start + Math.min(first, PAGE_SIZE);
    return { nodes: items.slice(start, end), pageInfo: { hasNextPage: end < items.length, endCursor: `${end}` } };
  };
}

function answerGraphql({ state, viewer, body: { query, variables } }) {
  const user = (login) => (login ? { __typename: "User", id: login, login } : null);
  const comment = (each, index) => ({
    ...each,
    fullDatabaseId: `${index + 1}`,
    author: user(each.author),
    editor: user(each.editor),
    viewerDidAuthor: each.author === viewer,
  });
  const thread = (each, id) => ({ ...each, id, comments: connection(each.comments.map(comment)) });
  const pull = {
    id: "PR_7",
    number: 7,
    url: PULL,
    state: "OPEN",
    baseRefName: "main",
    headRefName: state.branch,
    isCrossRepository: state.fork !== null,
    headRepositoryOwner: user(state.fork ?? "acme"),
    reviews: connection(state.reviews.map(comment)),
    comments: connection(state.comments.map(comment)),
    reviewThreads: connection(state.threads.map(thread)),
  };
  const setResolved = (isResolved) => ({ input }) => {
    if (!state.mayResolve) throw new Error("Resource not accessible by integration");
    return { thread: thread(Object.assign(state.threads[input.threadId], { isResolved }), input.threadId) };
  };
  const pullRequest = ({ number }) => {
    if (number !== 7) throw new Error(`Could not resolve to a PullRequest with the number of ${number}.`);
    return pull;
  };
  const rootValue = {
    repository: ({ owner, name }) => ({
      defaultBranchRef: { name: "main" },
      pullRequest,
      pullRequests: ({ headRefName }) => ({
        nodes: `${owner}/${name}` === "acme/shop" && headRefName === state.branch ? [pull] : [],
      }),
    }),
    resolveReviewThread: setResolved(true),
    unresolveReviewThread: setResolved(false),
  };
  const result = graphqlSync({ schema, rootValue, source: query, variableValues: variables });
  if (!("data" in result)) state.invalid.push(result.errors[0].message);
  return { body: result };
}

function answerGit({ method, url, headers, bytes }) {
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: folder,
    GIT_HTTP_EXPORT_ALL: "1",
    GIT_PROTOCOL: headers["git-protocol"] ?? "",
    HTTP_CONTENT_ENCODING: headers["content-encoding"] ?? "",
    CONTENT_TYPE: headers["content-type"] ?? "",
    REQUEST_METHOD: method,
    PATH_INFO: url.pathname,
    QUERY_STRING: url.search.slice(1),
  };
  const output = execFileSync("git", ["http-backend"], { env, input: bytes, maxBuffer: Infinity });
  const end = output.indexOf("\r\n\r\n");
  const type = output.subarray(0, end).toString().match(/Content-Type: (.*)/)[1];
  return { headers: { "content-type": type }, body: output.subarray(end + 4) };
}

// A user's token is `token-of-<login>`.
function viewerOf(authorization = "") {
  const [scheme, credential = ""] = authorization.split(" ");
  const token = scheme === "Basic" ? Buffer.from(credential, "base64").toString() : credential;
  return token.match(/token-of-(\w+)$/)?.[1];
}

// Each of `state.faults` answers one request whose line holds `on`. With `stores`, that request takes effect too.
function answer(request) {
  const { state, method, url, bytes } = request;
  const viewer = viewerOf(request.headers.authorization);
  if (!viewer) return { status: 401, headers: { "www-authenticate": "Basic" }, body: { message: "Bad credentials" } };
  if (!url.pathname.startsWith("/api/")) return answerGit(request);

  const body = bytes.length ? JSON.parse(bytes) : null;
  const line = `${method} ${url.pathname}${body?.query?.startsWith("mutation") ? " mutation" : ""}`;
  state.requests.push({ line, at: Date.now() });
  const fault = line.includes(state.faults[0]?.on ?? "\0") ? state.faults.shift() : null;
  const take = () => (url.pathname === "/api/graphql" ? answerGraphql : answerRest)({ ...request, viewer, body });
  if (!fault) return take();
  if (fault.stores) take();
  const headers = fault.retryAfter ? { "retry-after": fault.retryAfter } : {};
  return { status: fault.status, headers, body: fault.message ? { message: fault.message } : Buffer.from("<html>") };
}

function replace(name, content) {
  writeFileSync(`${folder}/${name}.part`, content);
  renameSync(`${folder}/${name}.part`, `${folder}/${name}`);
}

const identity = { key: readFileSync(`${tools}/key.pem`), cert: readFileSync(`${tools}/certificate.pem`) };
const site = https.createServer(identity, async (incoming, response) => {
  const { method, headers } = incoming;
  const bytes = await buffer(incoming);
  const state = JSON.parse(readFileSync(`${folder}/state.json`));
  let reply;
  try {
    reply = answer({ state, method, headers, bytes, url: new URL(incoming.url, SITE) });
  } catch (error) {
    if (!error.reply) state.invalid.push(error.stack);
    reply = error.reply ?? { status: 400, body: { message: error.message } };
  }
  replace("state.json", JSON.stringify(state, null, 2));
  const isJson = !Buffer.isBuffer(reply.body);
  response.writeHead(reply.status ?? 200, { "content-type": isJson ? "application/json" : "text/html", ...reply.headers });
  response.end(isJson ? JSON.stringify(reply.body) : reply.body);
});

const proxy = http.createServer().on("connect", (request, socket) => {
  socket.on("error", () => socket.destroy());
  if (request.url !== "github.test:443") return socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  socket.write("HTTP/1.1 200 OK\r\n\r\n");
  site.emit("connection", socket);
});
proxy.listen(0, "127.0.0.1", () => replace("port", `${proxy.address().port}`));
