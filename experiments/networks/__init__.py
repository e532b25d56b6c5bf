"""What certificates do ordinary networks get?"""
