// The summary must fit the first screen of a phone of 375 × 667, and each card must stay on one printed page.

export const STYLE = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f5f6f8, #14161a);
  --card: light-dark(#fff, #1e2127);
  --rule: light-dark(#dfe2e7, #343942);
  --text: light-dark(#1b1f24, #e7e9ec);
  --soft: light-dark(#59616c, #a3abb6);
  --grey: light-dark(#737b87, #929ba8);
  --blue: light-dark(#2f6fd6, #6aa3f5);
  --green: light-dark(#16865c, #45c294);
  --amber: light-dark(#d98a00, #f0b646);
  --red: light-dark(#cf3b3b, #f2776f);
}
body { margin: 0 auto; padding: 24px 12px; max-width: 1080px; background: var(--page); color: var(--text); font: 16px/1.45 system-ui, sans-serif; }
h1 { margin: 0; font-size: 1.7rem; }
h2 { margin: 24px 0 12px; font-size: 1.25rem; }
h3 { margin: 0; font-size: 1rem; }
p { margin: 4px 0 0; overflow-wrap: anywhere; }
code { font-size: .9em; }
section { break-inside: avoid; padding: 14px; border: 1px solid var(--rule); border-radius: 8px; background: var(--card); }
.soft, .legend { margin-top: 6px; color: var(--soft); font-size: .875rem; }
.command { display: block; margin-top: 4px; padding: 6px 8px; border: 1px solid var(--rule); border-radius: 4px; font-size: .8125rem; overflow-wrap: anywhere; user-select: all; }

.summary { display: grid; gap: 12px; grid-template-columns: 1fr 1fr; margin-top: 12px; }
.summary h2 { margin: 0; color: var(--soft); font-size: .8125rem; letter-spacing: .04em; text-transform: uppercase; }
.summary p { margin-top: 8px; }
.summary b { font-size: 1.375em; line-height: 1; }
.summary .failing { grid-column: 1 / -1; border-left: 5px solid var(--green); }
.summary .failing:has(strong) { border-left-color: var(--red); }
.summary .failing strong { color: var(--red); }
.summary .measured { border-left: 5px solid var(--blue); }
.summary .estimated { border-left: 5px dashed var(--amber); }
strong { font-weight: 600; }

.cards { columns: 420px; gap: 12px; }
.cards section { margin-bottom: 12px; }
figure { margin: 0; }
figure svg { width: 100%; max-width: 520px; font-size: 13px; }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px; }
.legend svg { width: 10px; height: 10px; margin-right: 5px; }
.scroll { overflow-x: auto; }
table { width: 100%; margin-top: 8px; border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 0 5px 8px; border-bottom: 1px solid var(--rule); text-align: right; }
th { color: var(--soft); font-weight: 500; vertical-align: bottom; }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
td + td { white-space: nowrap; }
.judged { font-weight: 700; }

@media screen and (max-width: 700px) {
  body { padding-top: 8px; font-size: .875rem; }
  h1 { font-size: 1.2rem; }
  .soft, .legend { font-size: .8125rem; }
  header .soft { margin: 0; font-size: .75rem; }
  section { padding: 12px 10px; }
  .summary { gap: 6px; grid-template-columns: 1fr; margin-top: 6px; line-height: 1.3; }
  .summary section { padding: 6px 8px; }
  .summary h2 { font-size: .6875rem; }
  .summary p { margin-top: 3px; }
  .summary b { font-size: 1.15em; }
  table { font-size: .75rem; }
  th { font-size: .625rem; }
  th, td { padding-left: 5px; }
}
@page { margin: 12mm; }
@media print {
  :root { color-scheme: light; font-size: 12px; }
  body { padding: 0; background: none; font-size: 1rem; }
  h2 { break-after: avoid; }
  .cards { columns: 2; }
  table { font-size: .75rem; }
}`;
