package console

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

// patience is long because the machine may be busy. A test that passes never waits it out.
const patience = time.Minute

// page is a tab that shows a server's console. Its test fails on any uncaught exception, and on
// anything that the content security policy had to block.
type page struct {
	t   *testing.T
	ctx context.Context
	url string

	mu     sync.Mutex
	faults []string
}

// launch starts a browser that can reach nothing but loopback.
func launch(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rig.Tool(t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.StartTimeout(2*patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, cancel := chromedp.NewContext(allocator)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(browser))
	return browser
}

func open(t *testing.T, browser context.Context, url, view string) *page {
	ctx, cancel := chromedp.NewContext(browser)
	p := &page{t: t, ctx: ctx, url: url}
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" && (m.IsException() || m.Type == "error") {
				p.mu.Lock()
				p.faults = append(p.faults, m.String())
				p.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		listening.Wait()
		require.Empty(t, p.faults)
	})
	p.do(chromedp.EmulateViewport(1280, 860), chromedp.Navigate(url+"/#/"+view))
	return p
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	require.NoError(p.t, chromedp.Do(ctx, steps...))
}

// script fills a format with its arguments as JavaScript literals.
func script(format string, args ...any) string {
	literals := make([]any, len(args))
	for i, arg := range args {
		var literal strings.Builder
		encoder := json.NewEncoder(&literal)
		encoder.SetEscapeHTML(false) // markup must reach the server as it is
		_ = encoder.Encode(arg)      // it is text
		literals[i] = strings.TrimSpace(literal.String())
	}
	return fmt.Sprintf(format, literals...)
}

func eval[T any](p *page, format string, args ...any) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](script(format, args...)))
	require.NoError(p.t, err)
	return value
}

// until waits for an expression to be true, across reloads.
func (p *page) until(format string, args ...any) {
	p.t.Helper()
	condition := "Boolean(" + script(format, args...) + ")"
	for ticks, deadline := time.Tick(20*time.Millisecond), time.Now().Add(patience); ; <-ticks {
		met, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool](condition))
		if met {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s (%v)\nThe page says:\n%.3000s", condition, err, eval[string](p, "document.body.innerText"))
		}
	}
}

// shows waits until an element has each of the texts.
func (p *page) shows(selector string, texts ...string) {
	p.t.Helper()
	p.until("[...document.querySelectorAll(%s)].some((e) => %s.every((text) => e.textContent.includes(text)))", selector, append([]string{}, texts...))
}

func (p *page) lacks(selector, text string) {
	p.t.Helper()
	p.until("![...document.querySelectorAll(%s)].some((e) => e.textContent.includes(%s))", selector, text)
}

func (p *page) visit(view string) {
	p.t.Helper()
	eval[bool](p, `(document.querySelector("main > *").dataset.left = "yes", location.hash = "#/" + %s, true)`, view)
	p.until(`!document.querySelector("main > *").dataset.left`)
}

func (p *page) focus(selector, text string) {
	p.t.Helper()
	p.until(`((e) => (e?.focus(), e === document.activeElement))(
		[...document.querySelectorAll(%s)].find((e) => e.textContent.includes(%s)))`, selector, text)
}

// idle waits until no action is under way, since the page drops a second one meanwhile.
func (p *page) idle() {
	p.t.Helper()
	p.until(`!document.querySelector("[aria-busy]")`)
}

// press uses a link or a button from the keyboard, as all these tests do.
func (p *page) press(selector, text string) {
	p.t.Helper()
	p.idle()
	p.focus(selector, text)
	p.do(chromedp.KeyEvent(kb.Enter))
}

// enter replaces a field's text, as a paste does.
func (p *page) enter(selector, text string) {
	p.t.Helper()
	p.focus(selector, "")
	eval[bool](p, `(document.activeElement.select(), document.execCommand("insertText", false, %s))`, text)
}

func (p *page) choose(selector, value string) {
	p.t.Helper()
	p.until(`((e) => (e.value = %s, e.value === %[1]s && ["input", "change"].every((name) => e.dispatchEvent(new Event(name)))))(
		document.querySelector(%s))`, value, selector)
}

func (p *page) closeDialog() {
	p.t.Helper()
	p.do(chromedp.KeyEvent(kb.Escape))
	p.lacks("dialog", "")
}
