package protocol_test

import (
	"fmt"

	"headgate/protocol"
)

func ExampleEvent_Get() {
	e, _ := protocol.NewEvent(map[string]any{"one": map[string]any{"two": "hi"}})
	value, _ := e.Get("data.one.two")
	fmt.Println(string(value), e.Has("data.three"))
	// Output: "hi" false
}

func ExampleEvent_Set() {
	e, _ := protocol.NewEvent("hi")
	_ = e.Set("one.two.three", "howdy")
	value, _ := e.Get("one")
	fmt.Println(string(value))
	// Output: {"two":{"three":"howdy"}}
}

func ExampleEvent_Render() {
	e, _ := protocol.NewEvent(map[string]int{"one": 1})
	_ = e.ID.UnmarshalText([]byte("ceb28f1f-a377-4182-841a-e01ed11cb668"))
	text, _ := e.Render("{{data.one}} is in the event {{uuid}}")
	fmt.Println(text)
	// Output: 1 is in the event ceb28f1f-a377-4182-841a-e01ed11cb668
}

func ExampleEvent_Clone() {
	first, _ := protocol.NewEvent("hello")
	second := first.Clone()
	third := second.Clone()
	text, _ := third.Render("cloned: {{ cloned }}, ancestors: {{ uuid_previous | length }}")
	fmt.Println(text)
	// Output: cloned: true, ancestors: 2
}

func ExampleSlurp() {
	e, _ := protocol.NewEvent("hello")
	events, m, _ := protocol.Slurp(e.Dump(nil, &protocol.Metadata{Stream: "greetings"}, protocol.ID{}))
	fmt.Println(string(events[0].Data), events[0].ID == e.ID, m.Stream)
	// Output: "hello" true greetings
}

func ExampleNewBulk() {
	bulk := protocol.NewBulk()
	for n, name := range []string{"one", "two", "three"} {
		item, _ := protocol.NewEvent(map[string]int{name: n + 1})
		_ = bulk.AppendBulk(item)
	}
	items, _ := bulk.ExtractBulk()
	for _, item := range items {
		fmt.Println(string(item.Data))
	}
	// Output:
	// {"one":1}
	// {"two":2}
	// {"three":3}
}
