// Command baseline is what make bench measures against: a plain controller-runtime webhook that decodes both objects
// and answers with PatchResponseFromRaw. Usage: baseline PORT CERT_DIR
package main

import (
	"context"
	"log"
	"os"
	"strconv"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func restore(_ context.Context, req admission.Request) admission.Response {
	var old, updated unstructured.Unstructured
	if old.UnmarshalJSON(req.OldObject.Raw) != nil || updated.UnmarshalJSON(req.Object.Raw) != nil {
		return admission.Denied("unreadable")
	}
	updated.SetFinalizers(old.GetFinalizers())
	raw, err := updated.MarshalJSON()
	if err != nil {
		return admission.Denied(err.Error())
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, raw)
}

func main() {
	port, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	ctrllog.SetLogger(logr.Discard())
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: os.Args[2]})
	server.Register("/", &admission.Webhook{Handler: admission.HandlerFunc(restore)})
	log.Fatal(server.Start(context.Background()))
}
