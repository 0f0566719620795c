#include "fuzz/output/html/sections.h"

namespace strain::fuzz::report {

Html style_sheet() {
  return Html::fill("{}", fmt::make_format_args(R"(
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --well: #f1f3f6; --rule: #d9dde4; --ink: #1b2029; --faint: #596273;
  --link: #1f5fbf; --bad: #c4262e; --good: #1a7440; --warning: #855600; --marked: #fde3e3;
  --element: #cfe0f7; --sparse: #e9f0fa; --edge: #8fb2e3; --overlap: #f8d47c; --unlisted: #ebbfc1;
  --wrong: #c4262e; --stray: #7a30b8;
  --heat1: #e8f0fb; --heat2: #cde0f6; --heat3: #a5c6ee; --heat4: #72a5e2; --heat5: #2f6cc0;
  --heat6: #17437f; --on-heat: #fff;
  --mono: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12151b; --card: #1a1f27; --well: #12151b; --rule: #333b48; --ink: #e3e7ee;
    --faint: #9aa4b5; --link: #7fb0f5; --bad: #ff8585; --good: #6fd398; --warning: #eebf58;
    --marked: #4a2026; --element: #27446d; --sparse: #1f2d42; --edge: #4670a8; --overlap: #7a5a10;
    --unlisted: #5c3338; --wrong: #d1353c; --stray: #8d45cc;
    --heat1: #1b2638; --heat2: #1f3556; --heat3: #254a7f; --heat4: #2e62ab; --heat5: #6ba2ea;
    --heat6: #b5d2f8; --on-heat: #0d1420;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1200px; margin: 0 auto; padding: 24px clamp(10px, 3vw, 28px) 48px;
  background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif;
  overflow-wrap: anywhere;
}
h1 { margin: 0; font-size: 26px; }
h1 span { color: var(--faint); font-weight: 400; }
h2 { margin: 32px 0 10px; font-size: 19px; }
h3 { display: inline; margin: 0; font-size: 15px; font-weight: 600; }
h4 { margin: 14px 0 6px; color: var(--faint); font-size: 13px; }
p, figure { margin: 0; }
a { color: var(--link); }
nav { display: flex; flex-wrap: wrap; gap: 4px 20px; }
code, pre, .listing, .elements td { font: 12.5px/1.55 var(--mono); white-space: pre-wrap; }
summary { cursor: pointer; }
.note { color: var(--faint); font-size: 13px; }
section > .note { margin: 6px 0 10px; }
.bad b, .got { color: var(--bad); }
.good b { color: var(--good); }
.warning b, .damage, .badge.warning { color: var(--warning); }
.damage { margin-top: 12px; }

.totals { display: flex; flex-wrap: wrap; gap: 8px; margin: 16px 0; padding: 0; list-style: none; }
.totals li { flex: 1 1 140px; padding: 10px 12px; color: var(--faint); font-size: 13px; }
:where(.totals) b { display: block; color: var(--ink); font-size: 20px; }
.totals li, .chart, .finding, .heat {
  border: 1px solid var(--rule); border-radius: 8px; background: var(--card);
}

.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(290px, 1fr)); gap: 8px; }
.chart { --tone: var(--link); padding: 10px 12px 4px; }
#findings-chart { --tone: var(--bad); }
.chart figcaption { display: flex; justify-content: space-between; margin-bottom: 4px; font-size: 13px; }
.chart text { fill: var(--faint); font-size: 11px; }
.chart .rule { stroke: var(--rule); }
.chart .line { fill: none; stroke: var(--tone); stroke-width: 2; stroke-linejoin: round; }
.chart .area { fill: var(--tone); opacity: .12; }

.finding, .heat { margin-bottom: 5px; padding: 0 12px; }
.finding[open], .heat[open] { margin-bottom: 10px; padding-bottom: 12px; }
.finding > summary, .heat > summary { padding: 7px 0; }
.finding > summary { overflow: hidden; }
.finding:not([open]) h3 { font-weight: 400; }
.finding[open] > summary { border-bottom: 1px solid var(--rule); }
.badges { float: right; margin-left: 12px; }
.badge {
  padding: 1px 8px; border: 1px solid var(--rule); border-radius: 10px; color: var(--faint);
  font-size: 12px;
}
.badge.known, .badge.catalogued { color: var(--good); }
.badge.severity { color: var(--ink); }
.badge.worst { border-color: var(--bad); color: var(--bad); }
.marginal > summary { padding: 8px 0; color: var(--faint); }
.halves {
  display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); gap: 0 28px;
}
pre, .listing { margin: 0; padding: 8px; border-radius: 6px; background: var(--well); }
pre { user-select: all; }
.listing { padding: 8px 0; list-style: none; }
.listing li { position: relative; min-height: 1.55em; padding: 0 8px 0 44px; }
.listing li::before {
  content: attr(data-line); position: absolute; left: 0; width: 34px; color: var(--faint);
  text-align: right; white-space: nowrap;
}
.listing li:has(mark) { background: var(--marked); box-shadow: inset 3px 0 var(--bad); }
mark { background: var(--marked); color: inherit; font-weight: 700; }
dl {
  display: grid; grid-template-columns: fit-content(30%) 1fr; gap: 3px 14px; align-items: baseline;
  margin: 12px 0 0; font-size: 14px;
}
dt { color: var(--faint); font-size: 13px; }
dd { margin: 0; }
.log { margin-top: 12px; font-size: 13px; }
.elements { width: 100%; border-collapse: collapse; }
.elements th { color: var(--faint); font-size: 12px; font-weight: 400; white-space: nowrap; }
.elements th, .elements td { padding: 1px 10px 1px 0; border-bottom: 1px solid var(--rule); text-align: left; }

.finding figure { margin-bottom: 8px; }
.finding figcaption { margin-bottom: 3px; }
.gap { --fill: transparent; --line: var(--rule); }
.sparse { --fill: var(--sparse); --line: var(--edge); }
.element { --fill: var(--element); --line: var(--edge); }
.unlisted { --fill: var(--unlisted); --line: var(--unlisted); }
.overlap { --fill: var(--overlap); --line: var(--warning); }
.wrong { --fill: var(--wrong); --line: var(--wrong); --label: #fff; }
.stray { --fill: var(--stray); --line: var(--stray); --label: #fff; }
rect { fill: var(--fill); stroke: var(--line); }
.cells { display: flex; flex-wrap: wrap; row-gap: 5px; }
.cells text { fill: var(--label, var(--ink)); font: 11px var(--mono); text-anchor: middle; }
.cells .times, .cells .at { font-size: 9px; }
.cells .at { fill: var(--faint); }
.cells .gap rect { stroke: var(--faint); stroke-dasharray: 2 3; stroke-opacity: .6; }
.map { display: block; width: 100%; margin: 2px 0 4px; }
.legend {
  display: flex; flex-wrap: wrap; gap: 2px 14px; margin: 0; padding: 0; color: var(--faint);
  font-size: 12px; list-style: none;
}
.legend i {
  display: inline-block; width: 13px; height: 13px; margin-right: 5px;
  border: 1px solid var(--line, var(--rule)); border-radius: 2px; background: var(--fill);
  vertical-align: -2px;
}

.library table { width: 100%; border-collapse: collapse; table-layout: fixed; font-size: 13px; }
.library th { color: var(--faint); font-size: 12px; font-weight: 400; }
.library :is(th, td) { padding: 2px 10px 2px 0; border-bottom: 1px solid var(--rule); text-align: left; }
.library :is(th, td):first-child { width: 56%; }
.library :is(th, td):last-child { width: 13%; padding-right: 0; text-align: right; }
.library meter { width: 120px; max-width: 100%; }

.families { margin-top: 10px; columns: 330px; column-gap: 22px; }
.families table {
  width: 100%; margin-bottom: 12px; border-spacing: 1px; table-layout: fixed; break-inside: avoid;
  font-size: 10px;
}
.families th { padding: 0; font-weight: 400; }
.families th:first-child { width: 102px; font: 11px var(--mono); text-align: left; }
.families thead th { color: var(--faint); vertical-align: bottom; }
.families thead th:first-child { color: var(--ink); font: 600 12px system-ui, sans-serif; }
#layouts thead span { display: inline-block; writing-mode: vertical-rl; rotate: 180deg; white-space: nowrap; }
.families td {
  height: 18px; padding: 0; border-radius: 2px; background: var(--fill); text-align: center;
  white-space: nowrap;
}
.heat0 { --fill: transparent; color: var(--faint); }
.heat1 { --fill: var(--heat1); }
.heat2 { --fill: var(--heat2); }
.heat3 { --fill: var(--heat3); }
.heat4 { --fill: var(--heat4); }
.heat5 { --fill: var(--heat5); color: var(--on-heat); }
.heat6 { --fill: var(--heat6); color: var(--on-heat); }
.hit { box-shadow: inset 0 0 0 2px var(--bad); }
)"));
}

}  // namespace strain::fuzz::report
