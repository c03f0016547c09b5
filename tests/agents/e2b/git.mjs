// The `git` module, which only runs commands.
import { after, ask, assert, differs, e2b, fails } from "./harness.mjs";
import { sessionId, shared, supported } from "./harness.mjs";

const login = { username: "ada", password: "open-sesame" };
const author = { authorName: "Ada", authorEmail: "ada@git.test" };
let count = 0;

// A new repository with one commit of a.txt.
async function repository() {
  const sandbox = await shared();
  const { git, commands } = sandbox;
  const path = `/home/user/repository-${++count}`;
  const run = async (command) => (await commands.run(command, { cwd: path })).stdout;
  const commit = async (message) => {
    await run(`echo ${message} >a.txt`);
    await git.add(path);
    await git.commit(path, message, author);
  };
  await git.init(path, { initialBranch: "main" });
  await commit("first");
  return { sandbox, git, path, run, commit };
}

supported(["git.init", "git.add", "git.commit", "git.status"], "record a change", async () => {
  const { git, path, run } = await repository();
  assert.equal(await run("git log --format='%an %s'"), "Ada first\n");
  assert.equal((await git.status(path)).isClean, true);
  await run("touch b.txt c.txt");
  await git.add(path, { files: ["b.txt"] });
  const status = await git.status(path);
  assert.deepEqual(
    [status.currentBranch, status.stagedCount, status.untrackedCount],
    ["main", 1, 1],
  );
});

supported(["git.reset", "git.restore"], "undo a change", async () => {
  const { git, path, run, commit } = await repository();
  await commit("second");
  await run("echo third >a.txt");
  await git.restore(path, { paths: ["a.txt"] });
  assert.equal(await run("cat a.txt"), "second\n");
  await git.reset(path, { mode: "hard", target: "HEAD~" });
  assert.equal(await run("cat a.txt"), "first\n");
});

supported(
  ["git.createBranch", "git.checkoutBranch", "git.deleteBranch", "git.branches"],
  "manage branches",
  async () => {
    const { git, path } = await repository();
    await git.createBranch(path, "side");
    assert.deepEqual(await git.branches(path), {
      branches: ["main", "side"],
      currentBranch: "side",
    });
    await git.checkoutBranch(path, "main");
    await git.deleteBranch(path, "side");
    assert.deepEqual(await git.branches(path), { branches: ["main"], currentBranch: "main" });
  },
);

supported(["git.setConfig", "git.getConfig", "git.configureUser"], "keep settings", async () => {
  const { git, path, run } = await repository();
  await git.setConfig("pull.rebase", "true", { scope: "local", path });
  assert.equal(await git.getConfig("pull.rebase", { scope: "local", path }), "true");
  assert.equal(await git.getConfig("pull.rebase"), undefined);
  await git.configureUser("Grace", "grace@git.test");
  await git.commit(path, "empty", { allowEmpty: true });
  assert.equal(await run("git log -1 --format=%ae"), "grace@git.test\n");
});

supported(
  ["git.remoteAdd", "git.remoteGet", "git.push", "git.clone", "git.pull"],
  "reach a host that the policy allows",
  async () => {
    const { git, path, run, commit } = await repository();
    const url = await ask("serve");
    await git.remoteAdd(path, "origin", url);
    assert.equal(await git.remoteGet(path, "origin"), url);
    await fails(git.push(path, { remote: "origin", branch: "main" }), e2b.GitAuthError, /push/);
    await git.push(path, { branch: "main", ...login });
    await git.clone(url, { path: `${path}-copy`, ...login });
    await commit("second");
    await git.push(path, login);
    assert.deepEqual(await ask("subjects"), ["second", "first"]);
    await git.pull(`${path}-copy`, login);
    assert.equal(await run(`cat ${path}-copy/a.txt`), "second\n");
  },
);

differs(
  ["git.dangerouslyAuthenticate", "git.clone({ password })"],
  "A password is part of a command, so the replay has it. Use a [secret](policy.md#secrets).",
  async () => {
    const { sandbox, git, path, run } = await repository();
    after(() => run("rm ~/.git-credentials"));
    await git.dangerouslyAuthenticate({ host: "git.test", ...login });
    await git.remoteAdd(path, "origin", await ask("serve"));
    await git.push(path, { remote: "origin", branch: "main" });
    assert.deepEqual(await ask("subjects"), ["first"]);
    assert.match(JSON.stringify(await ask("events", sessionId(sandbox), "call")), /open-sesame/);
  },
);
