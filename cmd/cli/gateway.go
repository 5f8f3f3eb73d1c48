package cli

import (
	"github.com/spf13/cobra"

	"headgate/api/client"
)

func (a *app) gatewayCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "gateway", Short: "Pause and resume gateways", Example: "headgate gateway pause clicks"}
	cmd.AddCommand(&cobra.Command{
		Use:     "pause NAME",
		Short:   "Stop a gateway from pulling",
		Example: "headgate gateway pause clicks",
		Args:    cobra.ExactArgs(1),
		RunE: a.remote(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.PauseGateway(cmd.Context(), args[0]); err != nil {
				return err
			}
			return say(cmd.OutOrStdout(), "paused %s", args[0])
		}),
	}, &cobra.Command{
		Use:     "resume NAME",
		Short:   "Let a paused gateway go on from where it stopped",
		Example: "headgate gateway resume clicks",
		Args:    cobra.ExactArgs(1),
		RunE: a.remote(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.ResumeGateway(cmd.Context(), args[0]); err != nil {
				return err
			}
			return say(cmd.OutOrStdout(), "resumed %s", args[0])
		}),
	})
	return cmd
}
