package apiserver_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/apiserver"
)

// Unlike client-go's fake, the server keeps a deleted object until its finalizers are gone.
func ExampleServer_Clientset() {
	server := apiserver.New()
	ctx, notes := context.Background(), server.Clientset(server.Transport()).CoreV1().ConfigMaps("default")
	note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "note", Finalizers: []string{"example.com/keep"}}}
	if _, err := notes.Create(ctx, note, metav1.CreateOptions{}); err != nil {
		panic(err)
	}
	fmt.Println(notes.Delete(ctx, "note", metav1.DeleteOptions{}))
	note, err := notes.Get(ctx, "note", metav1.GetOptions{})
	fmt.Println(err, note.DeletionTimestamp != nil)
	// Output:
	// <nil>
	// <nil> true
}
