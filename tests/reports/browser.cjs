// Usage: browser.cjs CHECK,... PAGE...   Every page gets `soundness`, and then the named checks.
const assert = require("node:assert/strict");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const DESK = { width: 1200, height: 760 };
const PHONE = { width: 375, height: 667 };
const LOOKS = { light: [DESK, "light"], dark: [DESK, "dark"], phone: [PHONE, "light"] };

async function look(page, name) {
  await page.setViewportSize(LOOKS[name][0]);
  await page.emulateMedia({ colorScheme: LOOKS[name][1] });
}

const shown = (page, selector) => page.$$eval(selector, (all) => all.filter((it) => it.checkVisibility()).length);
const background = (page) => page.evaluate(() => getComputedStyle(document.body).backgroundColor);

/** Whether the top of it is in the window, and not under the bar of links. */
const inView = (page, selector) =>
  page.$eval(selector, (it) => {
    const { top } = it.getBoundingClientRect();
    return it.checkVisibility() && top >= document.querySelector("nav").offsetHeight && top < innerHeight;
  });

async function soundness(page, name) {
  const ids = await page.$$eval("[id]", (all) => all.map((it) => it.id));
  assert.deepEqual(ids.filter((id, at) => ids.indexOf(id) !== at), [], "ids are unique");
  const links = await page.$$eval("a", (all) => all.map((it) => it.getAttribute("href")));
  assert.deepEqual(links.filter((link) => !ids.includes(link.slice(1))), [], "each link has its target");
  const backgrounds = new Set();
  for (const each of Object.keys(LOOKS)) {
    await look(page, each);
    backgrounds.add(await background(page));
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${each} does not scroll sideways`);
    await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}-${each}.png`) });
  }
  assert.equal(backgrounds.size, 2, "light and dark differ");
}

const CHECKS = {
  async glance(page) {
    const worst = await page.textContent("#votes tbody tr td:nth-child(3)");
    assert.equal(await page.textContent("#worst .claim"), worst);
    for (const each of Object.keys(LOOKS)) {
      await look(page, each);
      for (const part of [".direction", ".conclusion", "#worst .claim", "#worst .excerpt"]) {
        assert.ok(await inView(page, part), `${part} is on the first screen in ${each}`);
      }
    }
  },

  /** Contrast, names and landmarks. */
  async access(page) {
    await page.evaluate(require("axe-core").source);
    for (const each of Object.keys(LOOKS)) {
      await look(page, each);
      const { violations } = await page.evaluate(() => globalThis.axe.run());
      assert.deepEqual(violations.map(({ id, nodes }) => `${each} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
    }
  },

  async controls(page) {
    await look(page, "light");
    const count = (selector) => page.locator(selector).count();
    const all = await count(".finding");
    const expectShown = async (number) => {
      assert.ok(number > 0);
      assert.deepEqual([await shown(page, ".finding"), await shown(page, "#votes tbody tr")], [number, number]);
    };
    await page.click("[value=contested]");
    await expectShown(await count("[data-class=contested]"));
    assert.equal(await shown(page, ".group"), 1);
    await page.focus("[value=full-consensus]");
    await page.keyboard.press("Space");
    await expectShown(await count("[data-class=contested], [data-class=full-consensus]"));
    await page.click("[value=critical]");
    await expectShown(1);
    assert.equal(await page.textContent("#shown"), `1 of ${all} shown`);

    // A link to what is filtered out, and perhaps folded, still arrives.
    await page.evaluate(() => (location.hash = "D-001"));
    await page.waitForSelector(".finding:has(#D-001) .votes");
    assert.ok(await inView(page, "#D-001"));
    await expectShown(all);
    const last = await page.locator("[id^=E-]").last().getAttribute("id");
    await page.goto(`${page.url().split("#")[0]}#${last}`);
    await page.reload();
    assert.ok(await inView(page, `#${last}`));
    await page.click(".conclusion a");
    await page.waitForSelector("#G-001 summary:focus");
    assert.ok(await inView(page, "#G-001"));

    const focused = () => page.evaluate(() => [...document.querySelectorAll(".finding")].indexOf(document.activeElement.closest(".finding")));
    for (const key of "jjk") await page.keyboard.press(key);
    assert.equal(await focused(), 1);
    await page.keyboard.press("Enter");
    assert.equal(await page.$eval("details:has(> :focus)", (it) => it.open), false);
    await page.keyboard.type("/g-002");
    await expectShown(1);
    await page.keyboard.press("Escape");
    await expectShown(all);

    const before = await background(page);
    await page.click("#theme");
    assert.notEqual(await background(page), before);
  },

  async markup(page) {
    assert.ok((await page.textContent("main")).includes('<script>alert(1)</script>"><img src=x> ![p](http://x.invalid/p) | {{ 7 }}'));
    assert.deepEqual([await page.locator("img, main script, h1 *").count(), await page.locator("script").count()], [0, 1]);
    const attributes = await page.$$eval("*", (all) => all.flatMap((it) => it.getAttributeNames()));
    assert.deepEqual(attributes.filter((name) => name === "src" || name.startsWith("on")), []);
  },
};

async function main([extra, ...files]) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  try {
    for (const file of files) {
      const [url, name, unwanted] = [pathToFileURL(file).href, path.basename(file, ".html"), []];
      const page = await browser.newPage({ offline: true });
      page.on("request", (request) => request.url().split("#")[0] === url || unwanted.push(request.url()));
      // A fetch that the page's own policy blocks shows only on the console.
      page.on("console", (message) => unwanted.push(message.text()));
      page.on("pageerror", (error) => unwanted.push(error.message));
      page.on("dialog", (dialog) => unwanted.push("a dialog") && dialog.dismiss());
      await page.goto(url);
      await soundness(page, name);
      for (const check of extra.split(",").filter(Boolean)) await CHECKS[check](page);
      assert.deepEqual(unwanted, []);

      const still = await browser.newPage({ offline: true, javaScriptEnabled: false });
      await still.goto(url);
      assert.deepEqual([await still.isVisible("#verdict"), await still.locator("button:visible").count()], [true, 0]);
      console.log(`${name}: passed`);
    }
  } finally {
    await browser.close();
  }
}

main(process.argv.slice(2));
